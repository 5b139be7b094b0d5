"""Ceilings on a run's time, calls, tokens and cost."""

from thena_budget._budget import Budget, BudgetExceededError
from thena_budget._ledger import Ledger

__all__ = ["Budget", "BudgetExceededError", "Ledger"]
