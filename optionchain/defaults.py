"""Values that flags and commands share. This imports nothing, so that `--help` is quick."""

DEFAULT_STEPS = 20_000
"""Steps that a command adds to a run, unless `--max-steps` is given."""
DISCOVERY_STEPS = 100_000
"""The budget of `discover_chain`, unless `--max-steps` is given."""
DEFAULT_NAMES = ("Paddle", "Ball", "Block")
"""The names of the objects in the first three roles, unless `--names` gives others."""
DISCOVERY_NAMES = ("Player", *DEFAULT_NAMES[1:])
"""The default names in `discover_chain`, unless its player bounces or pushes something."""
ATARI_100K = (
    *("Alien", "Amidar", "Assault", "Asterix", "BankHeist", "BattleZone", "Boxing", "Breakout"),
    *("ChopperCommand", "CrazyClimber", "DemonAttack", "Freeway", "Frostbite", "Gopher", "Hero"),
    *("Jamesbond", "Kangaroo", "Krull", "KungFuMaster", "MsPacman", "Pong", "PrivateEye", "Qbert"),
    *("RoadRunner", "Seaquest", "UpNDown"),
)
