"""How many planted figures the grounding check catches, and how many true ones it flags."""

from tests.support.reports import score

REPORTS = 2000


def main():
    # Not the seed that the tests use.
    total = score(REPORTS, seed=1)
    print(f"planted: {total.caught:,} of {total.planted:,} caught ({total.caught / total.planted:.1%})")
    print(f"true figures and forecasts: {total.flagged:,} of {total.true:,} flagged ({total.flagged / total.true:.1%})")
