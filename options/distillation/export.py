"""A flat student and its focus models as one torch program, from a frame to probabilities."""

import copy
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from object_recognition.focus.model import INPUT_SCALE, ModelFocusCNN
from object_recognition.objects import Objects
from object_recognition.settings import GridSettings
from object_recognition.sprites.tiles import Tiles
from options.approximators.network import NetworkModel
from options.distillation.exported_smear import ExportedSmear
from options.edge import Agent, Edge
from options.kind import kind_of
from rollouts.errors import UsageError
from rollouts.storage.files import replacing


def check_exportable(edge: Edge, objects: Objects, path: Path) -> None:
    """Refuse an edge that sees anything that the exported program could not find in a frame."""
    if path.suffix != ".pt2":
        raise UsageError(f"torch.export writes .pt2 files, so {path} must end in .pt2.")
    if not objects.models.names:
        raise UsageError(f'"{edge.name}" cannot be exported: the run has no focus model.')
    groups = [n for n in edge.objects if n in objects.associated]
    if edge.rewards[0].reads_scenes:
        groups.append(edge.head)
    if groups:
        raise UsageError(
            f'"{edge.name}" cannot be exported: it sees the group {groups[0]}, whose instances '
            "are matched from frame to frame by a search that torch cannot express."
        )
    if edge.reads_scenes:
        raise UsageError(
            f'"{edge.name}" cannot be exported: it plays from the whole scene, as a value net '
            "does, and a scene's instances are found by a search that torch cannot express. The "
            "exported student would be blind to them. Leave out --export to get a student that "
            "plays within optionchain."
        )


def export_student(edge: Edge, model: NetworkModel, objects: Objects, path: Path) -> None:
    """Write a flat student with `torch.export`. docs/distillation.md shows how to run it."""
    frame = torch.zeros(model.blueprint.layout.frame_shape, dtype=torch.uint8)
    inputs = (frame, torch.tensor(-1), torch.zeros(2)) if edge.goals else (frame, torch.tensor(-1))
    agent = copy.deepcopy(FlatAgent(edge, model, objects)).cpu()
    # With gradients, the buffers would keep the autograd graph of every step ever played.
    agent.requires_grad_(False)
    for tensor in (*agent.parameters(), *agent.buffers()):  # none may be a view of another
        tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)
    with torch.no_grad():
        program = torch.export.export(agent, inputs)
    program.example_inputs = None  # which would be stored as a pickle
    with replacing(path) as scratch, scratch.open("wb") as file:
        torch.export.save(program, file)


class _Locator(nn.Module):
    """Locates one single object in a frame, by its focus model and any smear."""

    def __init__(self, model: ModelFocusCNN, size: tuple[int, int], level: int | None) -> None:
        super().__init__()
        self.net, self.size, self.level = model.net, size, level
        self.stride, self.threshold = model.stride, model.net_params["threshold"]
        (height, width, _) = model.image_shape
        (rows, cols, _) = model.padded_shape
        margin = model.margin
        self.padding = margin, cols - width - margin, margin, rows - height - margin
        self.centres = nn.Buffer(torch.tensor(model.centres, dtype=torch.float32))
        self.logit_mask = nn.Buffer(torch.tensor(model.logit_mask))
        self.sure_logit = model.sure_logit
        self.preference = nn.Buffer(torch.tensor(model.preference, dtype=torch.float64))
        self.smear = ExportedSmear(model.box_size) if model.box_size else None

    def forward(self, picture: torch.Tensor, goes_on: torch.Tensor) -> torch.Tensor:
        """Return the object's row, column and presence in a float (C, H, W) picture.

        `goes_on` is False for a game's first.
        """
        cells = self.net(functional.pad(picture * INPUT_SCALE, self.padding)[None])[0].flatten(1).T
        logits = cells[:, 0] + self.logit_mask
        best = (logits + (logits > self.sure_logit) * self.preference).argmax()[None]
        chosen = cells.index_select(0, best)[0]
        centre = self.centres.index_select(0, best)[0] + chosen[1:] * self.stride
        present = chosen[:1].sigmoid() >= self.threshold
        found = torch.cat([centre if self.level is None else self._snap(centre, picture), present])
        return self.smear(found, picture, goes_on) if self.smear else found

    def _snap(self, centre: torch.Tensor, picture: torch.Tensor) -> torch.Tensor:
        plain = (
            functional.max_pool2d((picture - (self.level or 0)).abs(), self.size, 1).amax(0) == 0
        )
        half = (torch.tensor(self.size) - 1) / 2
        corners = torch.stack(torch.meshgrid(*map(torch.arange, plain.shape), indexing="ij"), dim=2)
        fits = plain & ((corners - (centre - half).round()).abs() <= 1).all(dim=2)
        corner = (corners * fits[..., None]).sum(dim=(0, 1))
        return torch.where(fits.sum() == 1, corner + half, centre)


class _Standing(nn.Module):
    """Finds which tiles are standing, as `Tiles.standing` does."""

    def __init__(self, tiles: Tiles, settings: GridSettings) -> None:
        super().__init__()
        self.max_ground = 1 - settings.min_presence
        self.rows, self.cols = (nn.Buffer(torch.tensor(a.copy())) for a in tiles.pixels)
        self.ground = nn.Buffer(torch.tensor(tiles.ground, dtype=torch.float32))
        self.halfway = nn.Buffer(torch.tensor(tiles.halfway, dtype=torch.float32))

    def forward(self, frame: torch.Tensor) -> torch.Tensor:
        gaps = (frame[self.rows, self.cols] - self.ground).abs().sum(dim=2)
        return ((gaps < self.halfway).sum(dim=1) <= self.max_ground * gaps.shape[1]).float()


class FlatAgent(nn.Module):
    """Keeps the last steps in buffers, and builds from them what `flat_state` lists."""

    def __init__(self, edge: Edge, model: NetworkModel, objects: Objects) -> None:
        super().__init__()
        singles = [name for name in edge.objects if name in objects.singles]
        self.locators = nn.ModuleList(
            _Locator(objects.models[n], objects.sizes[n], objects.levels.get(n)) for n in singles
        )
        self.grids = nn.ModuleList(
            _Standing(objects.grids[n], objects.settings[GridSettings])
            for n in edge.objects
            if n in objects.grids
        )
        self.net, self.num_actions = model.net, edge.state.num_actions
        self.recent = nn.Buffer(torch.zeros(2, len(singles), 3))
        self.vectors = nn.Buffer(torch.zeros(model.num_inputs or 0).view(edge.state.num_stack, -1))
        edges = (lower for lower in edge.stack() if not isinstance(lower, Agent))
        overrides = (kind_of(lower).exported_override(lower, singles) for lower in edges)
        self.overrides = nn.ModuleList(filter(None, overrides))

    def forward(
        self, frame: torch.Tensor, last_action: torch.Tensor, target: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Return the (options, actions) probabilities for a uint8 (H, W, C) frame.

        `last_action` is the action before the frame, or -1 to begin a new game.
        """
        goes_on, frame = last_action >= 0, frame.float()
        older, old = self.recent * goes_on
        now = torch.stack([locate(frame.permute(2, 0, 1), goes_on) for locate in self.locators])
        now = torch.cat([torch.where(now[:, 2:] > 0, now[:, :2], old[:, :2]), now[:, 2:]], dim=1)
        move = (now - old)[:, :2] * now[:, 2:] * old[:, 2:]
        change = (now - 2 * old + older)[:, :2] * now[:, 2:] * old[:, 2:] * older[:, 2:]
        parts = [torch.cat([now[:, :2], move, change, now[:, 2:]], dim=1).flatten()]
        actions = torch.arange(self.num_actions)
        vector = torch.cat([*parts, *(grid(frame) for grid in self.grids), actions == last_action])
        vectors = torch.where(goes_on, torch.cat([self.vectors[1:], vector[None]]), vector)
        self.recent.copy_(torch.stack([old, now]))
        self.vectors.copy_(vectors)
        inputs = vectors.flatten() if target is None else torch.cat([vectors.flatten(), target])
        probs = self.net(inputs[None])[:, 0].softmax(dim=1)
        for override in self.overrides:
            probs = override(probs, move, goes_on)
        return probs
