"""The flags' defaults and choices. This imports nothing, so that `--help` is quick."""

DEFAULT_STEPS = 20_000
DISCOVERY_STEPS = 100_000
DEFAULT_NAMES = ("Paddle", "Ball", "Block")
_CHAINS = ("breakout", "sticky", "grey", "pong", "freeway", "boxing", "mini", "pushing")
_AGENTS = ("agents-pong", "agents-boxing", "agents-cooperative", "agents-doubles")
USUAL_PARTS = (
    *("breakout", "variants", "champ", *(f"chain-{name}" for name in _CHAINS), "atari"),
    *("arcade", "grey-bounce", "objects", "transfer"),
    *("baselines", "learners", "recipe", "students", "methods", "formats", "scaling", "workers"),
)
BENCHMARK_PARTS = (*USUAL_PARTS, "skills", "vision", "other-envs", *_AGENTS)
"""The last seven run only if asked for: they need whole runs of every game, or other packages."""
LEARNERS = ("mpc", "dqn", "ppo", "a2c", "trpo", "cmaes", "erl", "ddpg", "td3", "sac")
ATARI_100K = (
    *("Alien", "Amidar", "Assault", "Asterix", "BankHeist", "BattleZone", "Boxing", "Breakout"),
    *("ChopperCommand", "CrazyClimber", "DemonAttack", "Freeway", "Frostbite", "Gopher", "Hero"),
    *("Jamesbond", "Kangaroo", "Krull", "KungFuMaster", "MsPacman", "Pong", "PrivateEye", "Qbert"),
    *("RoadRunner", "Seaquest", "UpNDown"),
)
