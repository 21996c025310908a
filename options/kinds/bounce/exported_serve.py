"""The serve of a bounce edge as a torch module, for an exported student."""

import torch
from torch import nn

from rewards.contact import ContactLine


class ExportedServe(nn.Module):
    """Takes the known `action` while the object numbered `head` is out of play."""

    def __init__(self, action: int, head: int, contact: ContactLine) -> None:
        super().__init__()
        self.action, self.head = action, head
        self.lost_after, self.min_move = contact.lost_after, contact.min_move
        self.normal = nn.Buffer(torch.tensor(contact.normal, dtype=torch.float32))
        self.idle_for = nn.Buffer(torch.zeros(()))

    def forward(
        self, probs: torch.Tensor, moves: torch.Tensor, goes_on: torch.Tensor
    ) -> torch.Tensor:
        idle_for = torch.where(goes_on, self.idle_for + 1, self.lost_after)
        self.idle_for.copy_(idle_for * ((moves[self.head] @ self.normal).abs() <= self.min_move))
        serve = (torch.arange(probs.shape[1]) == self.action).float()
        return torch.where(self.idle_for >= self.lost_after, serve, probs)
