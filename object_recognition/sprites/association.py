"""Data association: which track each region of a frame belongs to.

Most tracks match one blob each. Things that touch make one blob, which their tracks then share:
each takes the regions that have its colours and lie where it was expected.
"""

import numpy as np

from object_recognition.sprites.limits import Limits
from object_recognition.sprites.memory import has_colour
from object_recognition.sprites.pieces import gap_between
from rollouts.scenes import colour_gap, size_gap
from rollouts.util.compiled import compiled

GOOD_MATCH = 0.45
"""The greatest `match_cost` of a match that goes before a share in another track's blob."""
JUMP_COST = 2.0
"""The cost of a match with a look-alike that is further off than the track's motion explains."""
MIN_JUMP_AREA = 8
"""The fewest pixels in the box of a thing that is known again after a jump."""
MARGIN = 2.0
"""Pixels around the box where a track is expected, within which it may share a blob."""
MIN_INSIDE = 0.6
"""The share of a loose piece that must lie where its sprite is expected."""


@compiled
def associate(
    regions: np.ndarray,
    numbers: np.ndarray,
    blobs: np.ndarray,
    slots: np.ndarray,
    tracks: np.ndarray,
    memories: np.ndarray,
    camera: tuple[int, int],
    limits: Limits,
) -> np.ndarray:
    """Fill in the (m,) `slots` of the tracks that the regions belong to. It is -1 for a new thing.

    `numbers`, (m,), are the regions' blobs. A track that has a region already gets no other.
    Returns each track's host: the track that won all regions of their common colour; or -1.
    """
    is_sought = np.zeros(len(tracks), np.bool_)
    for slot, one in enumerate(tracks):
        is_sought[slot] = one["height"] > 0 and one["unseen"] <= limits.patience
    for slot in slots:
        if slot >= 0:
            is_sought[slot] = False
    pairs = _pairs(blobs, tracks, is_sought, camera, limits)
    loose = np.flatnonzero(numbers >= 0)
    blob_of, matches = np.full(len(tracks), -1), np.full(len(blobs), -1)
    _match(pairs, GOOD_MATCH, blob_of, matches)
    for slot, one in enumerate(tracks):
        memory = memories[slot]
        is_proven = one["still"] > 0 or memory["moves_alone"] > 1 or memory["stood_apart"]
        if not (is_sought[slot] and blob_of[slot] < 0 and is_proven and one["unseen"] <= 1):
            continue
        index = _likeliest_region(regions, loose, one, memory, limits)
        if index < 0:
            continue
        number = numbers[index]
        # Blur gives one thing several colours, so there a blob of two must also be larger.
        if (
            limits.is_clean
            or matches[number] < 0
            or has_grown(blobs[number], tracks[matches[number]])
        ):
            blob_of[slot] = number
    _match(pairs, np.inf, blob_of, matches)

    users = np.zeros(len(blobs), np.intp)
    for number in blob_of:
        if number >= 0:
            users[number] += 1
    for slot, memory in enumerate(memories):
        memory["touches"] = blob_of[slot] >= 0 and users[blob_of[slot]] > 1
        if blob_of[slot] >= 0 and not memory["touches"]:
            memory["height"] = max(blobs[blob_of[slot]]["height"], memory["height"] - 1)
            memory["width"] = max(blobs[blob_of[slot]]["width"], memory["width"] - 1)
    for index in loose:
        number, region = numbers[index], regions[index]
        if users[number] == 0 and matches[number] < 0:
            matches[number] = _whole_of(
                region, blobs[number], blobs, blob_of, tracks, memories, limits
            )
        elif users[number] > 1 or matches[number] < 0:
            slots[index] = _best_sharer(
                region, number, matches[number], blob_of, tracks, memories, limits
            )
    for index in loose:
        if slots[index] < 0:
            slots[index] = matches[numbers[index]]
    return _hosts(regions, numbers, slots, blob_of, tracks, memories, limits)


@compiled
def _pairs(
    blobs: np.ndarray,
    tracks: np.ndarray,
    is_sought: np.ndarray,
    camera: tuple[int, int],
    limits: Limits,
) -> list[tuple[float, int, int]]:
    """The cost, the blob and the slot of each match that is possible, the cheapest first."""
    pairs = []
    for slot, one in enumerate(tracks):
        if not is_sought[slot]:
            continue
        area = np.intp(one["height"]) * one["width"]
        may_jump = area >= MIN_JUMP_AREA and not one["blends"] and not one["unseen"]
        for number, blob in enumerate(blobs):
            distance = max(abs(blob["row"] - one["row"]), abs(blob["col"] - one["col"]))
            if distance > limits.max_move:
                continue
            cost = match_cost(blob, one, camera, limits.max_move, limits.slack)
            is_jump = cost == np.inf and may_jump and colour_gap(blob, one) <= limits.slack
            if is_jump and size_gap(blob, one) < 0.5:
                cost = JUMP_COST + distance / limits.max_move
            if cost < np.inf:
                pairs.append((cost, number, slot))
    pairs.sort()
    return pairs


@compiled
def match_cost(
    blob: np.void, one: np.void, camera: tuple[int, int], max_move: float, slack: int
) -> float:
    """The cost of matching a blob with an instance, or infinity if they cannot be the same thing.

    The cost adds the distance from where the instance was expected, in shares of `max_move`, to
    penalties for a change of size, a change of colour, and steps out of sight.
    """
    rows, cols = blob["row"] - one["row"], blob["col"] - one["col"]
    if max(abs(rows), abs(cols)) > max_move:
        return np.inf
    steps, size = one["unseen"] + 1, max(one["height"], one["width"])
    ahead = abs(rows - steps * one["row_velocity"]) + abs(cols - steps * one["col_velocity"])
    with_scenery = abs(rows + camera[0]) + abs(cols + camera[1])
    miss = min(ahead, with_scenery + 0.5, abs(rows) + abs(cols) + 1)
    resized, recoloured = size_gap(blob, one), colour_gap(blob, one)
    speed = abs(one["row_velocity"]) + abs(one["col_velocity"])
    near = size / 2 + max_move / 10 + (speed if resized == 0 else 0.0)
    if recoloured > slack and (miss > near or resized > 0.6):
        return np.inf
    if resized > 1.1 or (one["age"] > 0 and miss > size + speed + max_move / 4):
        return np.inf
    return miss / max_move + resized / 2 + min(recoloured / slack, 2) / 5 + one["unseen"] / 10


@compiled
def _match(
    pairs: list[tuple[float, int, int]], max_cost: float, blob_of: np.ndarray, matches: np.ndarray
) -> None:
    """Pair free tracks with free blobs. `blob_of` is by slot, and `matches` gives a blob's slot."""
    for cost, number, slot in pairs:
        if cost > max_cost:
            break
        if blob_of[slot] < 0 and matches[number] < 0:
            blob_of[slot], matches[number] = number, slot


@compiled
def has_grown(now: np.void, one: np.void) -> bool:
    """Whether a box is higher or wider than an instance's, by more than a pixel."""
    return bool(now["height"] > one["height"] + 1 or now["width"] > one["width"] + 1)


@compiled
def _inside(row: float, col: float, height: int, width: int, one: np.void, margin: float) -> float:
    """The share of a box that lies within the box where a track is expected, plus a margin."""
    steps = one["unseen"] + 1
    rows = abs(row - one["row"] - steps * one["row_velocity"])
    cols = abs(col - one["col"] - steps * one["col_velocity"])
    high, wide = one["height"] + 2 * margin, one["width"] + 2 * margin
    rows = min((height + high) / 2 - rows, height, high)
    cols = min((width + wide) / 2 - cols, width, wide)
    return max(rows, 0) * max(cols, 0) / height / width


@compiled
def _region_inside(region: np.void, one: np.void, margin: float) -> float:
    height, width = region["bottom"] - region["top"], region["right"] - region["left"]
    row, col = region["top"] + (height - 1) / 2, region["left"] + (width - 1) / 2
    return _inside(row, col, height, width, one, margin)


@compiled
def _likeliest_region(
    regions: np.ndarray, among: np.ndarray, one: np.void, memory: np.void, limits: Limits
) -> int:
    """The region of a track's colours that has most pixels where the track is expected, or -1.

    A mover may have changed its colour, so any region counts that makes up most of it there.
    """
    best, most = -1, 0.0
    area = one["fill"] * one["height"] * one["width"]
    for index in among:
        inside = _region_inside(regions[index], one, MARGIN)
        pixels = inside * regions[index]["area"]
        if pixels <= most:
            continue
        fills_it = inside == 1 and 4 * pixels >= 3 * area and not (one["still"] or one["unseen"])
        if fills_it or has_colour(memory, regions[index], limits.tolerance):
            best, most = index, pixels
    return best


@compiled
def _whole_of(
    region: np.void,
    piece: np.void,
    blobs: np.ndarray,
    blob_of: np.ndarray,
    tracks: np.ndarray,
    memories: np.ndarray,
    limits: Limits,
) -> int:
    """The track of which an unmatched blob is a loose piece, judging by one of its regions; or -1.

    The sprite must not grow by a piece that lies apart, or a shot would stay a part of its gun.
    """
    best, most = -1, MIN_INSIDE
    for slot, one in enumerate(tracks):
        if blob_of[slot] < 0 or one["blends"]:
            continue
        inside = _inside(piece["row"], piece["col"], piece["height"], piece["width"], one, 1.0)
        if inside <= most or not has_colour(memories[slot], region, limits.tolerance):
            continue
        rest, memory = blobs[blob_of[slot]], memories[slot]
        height = abs(piece["row"] - rest["row"]) + (piece["height"] + rest["height"]) / 2
        width = abs(piece["col"] - rest["col"]) + (piece["width"] + rest["width"]) / 2
        is_within = height <= memory["height"] + 2 and width <= memory["width"] + 2
        if is_within or gap_between(piece, rest) <= limits.max_gap:
            best, most = slot, inside
    return best


@compiled
def _best_sharer(
    region: np.void,
    number: int,
    matched: int,
    blob_of: np.ndarray,
    tracks: np.ndarray,
    memories: np.ndarray,
    limits: Limits,
) -> int:
    """The track that gets a region of a shared blob, or -1: by colour, and then by place. A tie
    goes to the track that `matched` the whole blob."""
    best, most = -1, 0.0
    for slot, one in enumerate(tracks):
        if blob_of[slot] == number:
            score = _region_inside(region, one, 1.0)
            score += 2 * has_colour(memories[slot], region, limits.tolerance)
            if score > most or (score == most and slot == matched):
                best, most = slot, score
    return best


@compiled
def _hosts(
    regions: np.ndarray,
    numbers: np.ndarray,
    slots: np.ndarray,
    blob_of: np.ndarray,
    tracks: np.ndarray,
    memories: np.ndarray,
    limits: Limits,
) -> np.ndarray:
    """For each track that has won no region of its blob, the track that has its colour there."""
    hosts, has_region = np.full(len(tracks), -1), np.zeros(len(tracks), np.bool_)
    for slot in slots:
        if slot >= 0:
            has_region[slot] = True
    for slot, one in enumerate(tracks):
        if blob_of[slot] >= 0 and not has_region[slot]:
            among = np.flatnonzero(numbers == blob_of[slot])
            index = _likeliest_region(regions, among, one, memories[slot], limits)
            if index >= 0:
                hosts[slot] = slots[index]
    return hosts


@compiled
def place_merged(seen: np.ndarray, tracks: np.ndarray, hosts: np.ndarray) -> np.ndarray:
    """Part the things of one colour that have run together into their host's `seen` instance.

    Each keeps its last appearance, and gets a place in the common box. Returns which they are. If
    that box is no larger than the host was, the others are hidden or gone, and stay unseen.
    """
    is_merged = np.zeros(len(seen), np.bool_)
    for host in hosts:
        if host < 0 or is_merged[host]:
            continue
        whole, own = seen[host], tracks[host]
        if not has_grown(whole, own):
            continue
        members = [slot for slot in range(len(hosts)) if slot == host or hosts[slot] == host]
        boxes = np.empty((4, len(members)))
        for index, slot in enumerate(members):
            one, steps = tracks[slot], tracks[slot]["unseen"] + 1
            boxes[0, index] = one["row"] + steps * one["row_velocity"]
            boxes[1, index] = one["col"] + steps * one["col_velocity"]
            boxes[2, index], boxes[3, index] = one["height"], one["width"]
        _spread(boxes[0], boxes[2], whole["row"], whole["height"])
        _spread(boxes[1], boxes[3], whole["col"], whole["width"])
        for index, slot in enumerate(members):
            seen[slot], is_merged[slot] = tracks[slot], True
            seen[slot]["row"], seen[slot]["col"] = boxes[0, index], boxes[1, index]
            seen[slot]["unseen"] = 0
    return is_merged


@compiled
def _spread(places: np.ndarray, sizes: np.ndarray, middle: float, length: int) -> None:
    """Move the (k,) expected middles of things of (k,) sizes along one axis, so that they lie
    within a box, and the outermost reach its ends."""
    first = last = 0
    for index in range(len(places)):
        if places[index] - sizes[index] / 2 < places[first] - sizes[first] / 2:
            first = index
        if places[index] + sizes[index] / 2 > places[last] + sizes[last] / 2:
            last = index
    for index in range(len(places)):
        room = max(length - sizes[index], 0) / 2
        places[index] = min(max(places[index], middle - room), middle + room)
        if first != last and index == first:
            places[index] = middle - room
        if first != last and index == last:
            places[index] = middle + room
