"""A small bat-and-ball game with known rules, and variants of it: `--env toy:Rally-v0`."""

import gymnasium as gym
import numpy as np

HEIGHT, WIDTH = 56, 48
BAT_ROW, BAT_WIDTH, BAT_SPEED = 50, 10, 3
LEFT, STAY, SERVE, RIGHT = range(4)
HOP = 9
TWIN_ROW = 10


class Rally(gym.Env):
    """The bat's left half returns the ball to the left, and its right half to the right.

    A return scores 1, and the third miss ends the game. `info` holds the true centres.
    """

    def __init__(
        self, sideways=False, deaf=False, ghost_ball=False, sticky_ball=False, hasty=False
    ):
        self.sideways = sideways  # turned on its side, grey, with actions numbered from 5
        self.deaf = deaf  # the bat moves at random
        self.ghost_ball = ghost_ball  # the ball passes through the bat
        self.sticky_ball = sticky_ball  # the ball rides above the bat until it is served
        self.hasty = hasty  # a missed ball is served again in the same step
        shape = (WIDTH, HEIGHT) if sideways else (HEIGHT, WIDTH, 3)
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
        self.action_space = gym.spaces.Discrete(4, start=5 if sideways else 0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bat = int(self.np_random.integers(WIDTH - BAT_WIDTH))
        self.ball, self.lives = None, 3
        return self.draw()

    def step(self, action):
        assert self.action_space.contains(action)
        action = self.np_random.integers(4) if self.deaf else action - self.action_space.start
        self.bat = int(np.clip(self.bat + self.move(action), 0, WIDTH - BAT_WIDTH))
        reward = 0.0
        if flying := self.ball is not None:
            reward = self.fly()
        if self.ball is None and (self.hasty or (action == SERVE and not flying)):
            self.ball = np.array([20, self.np_random.integers(4, WIDTH - 6)])
            self.velocity = np.array([2, self.np_random.choice([-2, 2])])
            if self.sticky_ball:
                self.ball, self.velocity[0] = np.array([BAT_ROW - 4, self.bat + 4]), -2
        frame, info = self.draw()
        return frame, reward, self.lives == 0, False, info

    def move(self, action):
        return {LEFT: -BAT_SPEED, RIGHT: BAT_SPEED}.get(action, 0)

    def fly(self):
        self.ball += self.velocity
        row, col = self.ball
        if not 0 < col < WIDTH - 2:
            self.ball[1] = abs(col) if col <= 0 else 2 * (WIDTH - 2) - col
            self.velocity[1] = 2 if col <= 0 else -2
        if row <= 2:
            self.velocity[0] = 2
        offset = self.ball[1] + 0.5 - (self.bat + (BAT_WIDTH - 1) / 2)
        if row == BAT_ROW - 2 and abs(offset) <= BAT_WIDTH / 2 + 1 and not self.ghost_ball:
            self.velocity = np.array([-2, 2 if offset > 0 else -2])
            return 1.0
        if row >= HEIGHT - 2:
            self.ball, self.lives = None, self.lives - 1
        return 0.0

    def draw(self):
        frame = np.full((HEIGHT, WIDTH, 3), (10, 20, 60), np.uint8)
        frame[:2, : 4 * self.lives] = (120, 120, 120)
        frame[BAT_ROW : BAT_ROW + 2, self.bat : self.bat + BAT_WIDTH] = (40, 200, 90)
        truth = np.array([(BAT_ROW + 0.5, self.bat + (BAT_WIDTH - 1) / 2), (np.nan, np.nan)])
        ball = self.ball
        if ball is None and self.sticky_ball:
            ball = np.array([BAT_ROW - 4, self.bat + 4])
        if ball is not None:
            frame[ball[0] : ball[0] + 2, ball[1] : ball[1] + 2] = (250, 250, 250)
            truth[1] = ball + 0.5
        if self.sideways:
            return frame[::-1, :, 1].T.copy(), {}
        return frame, {"truth": truth}


class Lagging(Rally):
    """As in Breakout, the bat is fast for its width, and half of each move comes a step late."""

    def reset(self, *, seed=None, options=None):
        self.owed = 0
        return super().reset(seed=seed)

    def move(self, action):
        owed, self.owed = self.owed, super().move(action)
        return owed + self.owed


class Traffic(Rally):
    """Three alike cars drive above the ball, which is caught and never returned."""

    def __init__(self):
        super().__init__(ghost_ball=True)
        self.time = 0

    def fly(self):
        super().fly()
        if self.ball is None:
            return 0.0
        return float(self.ball[0] == BAT_ROW - 2 and -2 <= self.ball[1] - self.bat <= BAT_WIDTH)

    def draw(self):
        frame, info = super().draw()
        self.time += 1
        for lane, speed in enumerate([1, -2, 3]):
            left = (17 * lane + speed * self.time) % (WIDTH - 6)
            frame[3 + 5 * lane : 6 + 5 * lane, left : left + 6] = (220, 60, 60)
        return frame, info


class Catch(Rally):
    """The ball is never returned: being under it scores, and takes it out of sight. A shadow
    follows the ball from above."""

    def __init__(self):
        super().__init__(ghost_ball=True)
        self.shadow, self.is_caught = 20, False

    def fly(self):
        super().fly()
        if self.ball is None:
            return 0.0
        self.shadow += int(np.clip(self.ball[1] - 2 - self.shadow, -2, 2))
        if self.ball[0] != BAT_ROW - 2:
            return 0.0
        self.is_caught = -2 <= self.ball[1] - self.bat <= BAT_WIDTH
        return float(self.is_caught)

    def draw(self):
        ball = self.ball
        if ball is not None and ball[0] >= BAT_ROW and self.is_caught:
            self.ball = None
        frame, info = super().draw()
        self.ball = ball
        frame[8:11, max(self.shadow, 0) : max(self.shadow, 0) + 4] = (220, 60, 60)
        return frame, info


class Shadowed(Rally):
    """A shadow sticks to the bat, and so responds to the actions as much as that does."""

    def draw(self):
        frame, info = super().draw()
        frame[BAT_ROW + 2 : BAT_ROW + 4, self.bat + 2 : self.bat + 8] = (220, 60, 60)
        return frame, info


class Twinned(Rally):
    """A second bat, which looks just like the first, stands above it for a third of the time."""

    time = 0

    def draw(self):
        frame, info = super().draw()
        self.time += 1
        if self.time % 60 < 20:
            frame[TWIN_ROW : TWIN_ROW + 2, 20 : 20 + BAT_WIDTH] = (40, 200, 90)
        return frame, info


class ChannelsFirst(Rally):
    """Frames are (3, H, W), and actions are numbered from -1."""

    def __init__(self):
        super().__init__()
        self.observation_space = gym.spaces.Box(0, 255, (3, HEIGHT, WIDTH), np.uint8)
        self.action_space = gym.spaces.Discrete(4, start=-1)

    def draw(self):
        frame, info = super().draw()
        return frame.transpose(2, 0, 1).copy(), info


class Rendered(Rally):
    """The observation is the number of lives. Pictures come only from `render`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Discrete(4)

    def draw(self):
        return self.lives, {}

    def render(self):
        return super().draw()[0] if self.render_mode else None


class Listed(Rally):
    """No pictures: `info` lists the bat, and any ball in play, in units of `scale` pixels."""

    def __init__(self, scale=1.0):
        super().__init__()
        self.scale, self.observation_space = scale, gym.spaces.Discrete(1)

    def draw(self):
        places = zip(("bat", "bounce"), super().draw()[1]["truth"] / self.scale - 3, strict=True)
        return 0, {"objects": {name: (*place, 1) for name, place in places if place[0] == place[0]}}


class ColourDetector:
    def reset(self):
        pass

    def detect(self, frame):
        found = {n: np.argwhere(frame[..., 1] == level) for n, level in (("A", 200), ("B", 250))}
        return {
            name: (*pixels.mean(axis=0), 1, *np.ptp(pixels, axis=0) + 1)
            for name, pixels in found.items()
            if len(pixels)
        }


class Changed(Rally):
    """Its colours may be inverted, and its left and right swapped."""

    def __init__(self, inverted=False, swapped=False):
        super().__init__()
        self.inverted, self.swapped = inverted, swapped

    def move(self, action):
        return super().move(action) * (-1 if self.swapped else 1)

    def draw(self):
        frame, info = super().draw()
        return 255 - frame[..., [2, 0, 1]] if self.inverted else frame, info


class Frog(gym.Env):
    """A frog hops `HOP` pixels to the left or right, and heeds no action until it has landed.

    Every hop begins straight up, and only its second half shows the way. A second frog hops at
    random. Landing at either end of the row scores 1, and the frog is then put back in the middle.
    """

    ARC = ((-3, 0), (-6, 0), (-9, 0), (-6, HOP // 3), (-3, 2 * HOP // 3), (0, HOP))
    """Each step's offset from the start of a hop to the right."""
    FLOORS, MIDDLE, END = (40, 16), 76, 8 * HOP

    def __init__(self, deaf=False):
        self.deaf = deaf  # the first frog hops at random too
        self.observation_space = gym.spaces.Box(0, 255, (48, 160, 3), np.uint8)
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.places = np.array([(floor, self.MIDDLE) for floor in self.FLOORS])
        self.flights = [[], []]
        return self.draw(), {}

    def step(self, action):
        actions, reward = self.np_random.integers(4, size=2), 0.0
        if not self.deaf:
            actions[0] = action
        for frog, flight in enumerate(self.flights):
            if flight:
                self.places[frog] = flight.pop(0)
            elif abs(self.places[frog, 1] - self.MIDDLE) >= self.END:
                self.places[frog, 1], reward = self.MIDDLE, reward + (frog == 0)
            elif way := {LEFT: -1, RIGHT: 1}.get(actions[frog]):
                flight += list(self.places[frog] + np.array(self.ARC) * (1, way))
                self.places[frog] = flight.pop(0)
        return self.draw(), reward, False, False, {}

    def draw(self):
        frame = np.full(self.observation_space.shape, (10, 20, 60), np.uint8)
        for (row, col), colour in zip(self.places, [(40, 200, 90), (250, 250, 250)], strict=True):
            frame[row : row + 4, col : col + 4] = colour
        return frame


gym.register("Frog-v0", Frog, max_episode_steps=600)
gym.register("FrogDeaf-v0", Frog, max_episode_steps=600, kwargs={"deaf": True})
gym.register("RallyListed-v0", Listed, max_episode_steps=600)
gym.register("RallyChanged-v0", Changed, max_episode_steps=600)
gym.register("RallyChannelsFirst-v0", ChannelsFirst, max_episode_steps=600)
gym.register("RallyRendered-v0", Rendered, max_episode_steps=600)
gym.register("RallyCatch-v0", Catch, max_episode_steps=600)
gym.register("RallyLagging-v0", Lagging, max_episode_steps=600)
gym.register("RallyShadowed-v0", Shadowed, max_episode_steps=600)
gym.register("RallyTraffic-v0", Traffic, max_episode_steps=600)
gym.register("RallyTwinned-v0", Twinned, max_episode_steps=600)
gym.register("Rally-v0", Rally, max_episode_steps=600)
_both = {"sideways": True, "sticky_ball": True}
gym.register("RallySidewaysSticky-v0", Rally, max_episode_steps=600, kwargs=_both)
for name in ("deaf", "ghost_ball"):
    env_id = f"Rally{name.title().replace('_', '')}-v0"
    gym.register(env_id, Rally, max_episode_steps=600, kwargs={name: True})
