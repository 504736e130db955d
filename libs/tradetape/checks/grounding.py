"""Holding each figure in a report against what its agent was given.

A figure is grounded if it is a given one, rounded or in another unit, or follows in one step from figures
that its sentence is about. Allowing any step between any two given figures would explain every number, true
or not. A forecast or a proposed level claims nothing. The check reads sizes, not words: "rose 5%" passes
where the data says that it fell 5%.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise, permutations

from tradetape.checks.evidence import Evidence, Given, topics_of
from tradetape.checks.figures import Figure, figures_in, sentences_in

# Bounds the work on a runaway reply. No honest report comes near them.
MAX_REPORT_CHARS = 20_000
MAX_OPERANDS = 10
# Whole numbers up to this are counts and list items.
MAX_COUNT = 12
# With this many digits a match is no accident, whatever the words around it.
TELLING_DIGITS = 1000

_AHEAD = (
    r"targets?|stops?|stop-loss|entry|enter\w*|exit\w*|could|would|should|might|may|will|can|must|if|whether|unless|until"
    r"|expect\w*|forecast\w*|project\w*|estimat\w+|assum\w+|suppos\w+|impl(?:y|ies|ying)|likely|potential\w*|scenario"
    r"|towards?|upside|downside|probability|chance|odds|confiden\w+|conviction|propos\w+|recommend\w*|suggest|trim\w*"
    r"|add|buy(?:ing)?|sell(?:ing)?|reduce|tighten|widen|raise|place|set|use|treat|size|sizing|position|allocat\w+"
    r"|limit(?:ed)?|trigger\w*|invalidat\w+|break(?:s|out|down)?|break-?even|reclaim\w*|retest|watch|wait|need\w*"
    r"|requir\w+|scor\w+|signal(?= \w+:| of)|signals|next|tranches?|once|take|starter"
    r"|an? (?:[\w-]+ ){0,2}(?:close|move|drop|fall|gap|rally|bounce|pullback|dip)"
    r"|目标|止损|入场|预计|预期|可能|有望|若|如果|建议|仓位"
)
_BEHIND = (
    r"closed|rose|fell|grew|gained|lost|dropped|declined|traded|reported|posted|was|were|has|have|had|stands|sits"
    r"|currently|now|last|latest|given|because|since|despite|RSI|P/E|收于|收盘价?为|目前|当前"
)
_TENSE = re.compile(rf"(?<![A-Za-z])(?:(?P<ahead>{_AHEAD})|{_BEHIND})(?![A-Za-z])", re.I)
_PROPOSED_AFTER = re.compile(
    r"(?:[-–][$\d.%]+)?[\s*]*(?:[\w-]+ )?(?:targets?|stops?|entry|upside|downside|probability|chance|odds|confiden"
    r"|conviction|trim|invalidation|trigger|position|allocation|threshold|win rate|hit rate"
    r"|of (?:\w+ ){0,2}(?:position|trades))",
    re.I,
)
_CONDITION_AFTER = re.compile(r"[^,;\d]{0,30}\b(?:would|could)\b")
# A colon after a label, such as "Target:", ends nothing.
_CLAUSE_END = re.compile(r"[;；]|, (?:but|while|whereas|yet) |(?<=[^:]{60}): ")
_PHRASE_END = re.compile(r"[,;，；:)]| (?:and|but|while|with) ")
_HEDGE = re.compile(
    r"(?:~|≈|<|>|about|around|roughly|nearly|near|almost|approx\w*\.?|some|over|under|above|below|than|least"
    r"|close to|约|近|超过?|逾)\s?(?:the |an? )?$",
    re.I,
)
_OVER_TIME = re.compile(
    r"quarter|QoQ|sequential|\bQ\d|since|session|\bdays?\b|week|\d{4}-\d\d|\b[A-Z][a-z]{2,8} \d\d?\b|环比|季度", re.I
)
_AS_RATIO = re.compile(r"reward|risk|ratio|ATR|true range|盈亏比", re.I)
# Where RSI is said to be oversold, neutral or overbought.
_RSI_MARKS = (20, 30, 50, 70, 80)


@dataclass(frozen=True)
class Ungrounded:
    sentence: str
    figures: tuple[str, ...]


def ungrounded(report: str, evidence: Sequence[Evidence], close: float) -> list[Ungrounded]:
    given = [figure for each in evidence for figure in each.figures]
    found: list[Ungrounded] = []
    before: list[Figure] = []
    # What the agent has proposed or worked out, it may repeat.
    own: list[Given] = []
    for sentence in sentences_in(report[:MAX_REPORT_CHARS]):
        figures = figures_in(sentence)
        doubtful = [
            figure
            for figure in figures
            if _is_claim(figure, sentence) and not _is_given(figure, sentence, figures, [*given, *own])
        ]
        sound = [figure for figure in figures if figure not in doubtful]
        if doubtful:
            operands = [each for each in (*sound, *before) if not (each.is_bare and each.value <= MAX_COUNT)]
            derived = list(_derived(sentence, operands[:MAX_OPERANDS], given, evidence, close))
            doubtful = [
                figure
                for figure in doubtful
                if not any(percent == figure.is_percent and _near(figure, sentence, v) for v, percent in derived)
            ]
        if doubtful:
            found.append(Ungrounded(sentence, tuple(figure.text.strip() for figure in doubtful)))
        own += [Given(each, frozenset()) for each in figures if each not in doubtful and not _is_claim(each, sentence)]
        before = sound
    return found


def _is_claim(figure: Figure, sentence: str) -> bool:
    if figure.is_bare and figure.value <= MAX_COUNT:
        return False
    if figure.is_bare and figure.value in _RSI_MARKS and re.search(r"RSI|over(?:sold|bought)", sentence):
        return bool(re.search(r"RSI(?: is| of| at| is at)? $", sentence[: figure.start]))
    if _PROPOSED_AFTER.match(sentence, figure.end):
        return False
    clause = _CLAUSE_END.split(sentence[: figure.start])[-1]
    if cues := list(_TENSE.finditer(clause)):
        return not cues[-1]["ahead"]
    return not _CONDITION_AFTER.match(sentence, figure.end)


def _is_given(figure: Figure, sentence: str, figures: Sequence[Figure], given: Sequence[Given]) -> bool:
    # A short figure such as 5.6% is close to something in any brief, so it must match what it is said to be.
    topics = _topics(figure, sentence, figures) if figure.value / figure.step < TELLING_DIGITS else frozenset()
    for each in given:
        other = each.figure
        if figure.sign * other.sign < 0 or (topics and each.topics and not topics & each.topics):
            continue
        # A fraction may be written as a percentage, and the other way round.
        factor = 100.0 ** (figure.is_percent - other.is_percent)
        is_fraction = (other if figure.is_percent else figure).value < 1 and (topics or not each.topics)
        if (factor == 1 or is_fraction) and _near(figure, sentence, other.value * factor):
            return True
        # The given figure is rounded too: 1,259 million is 1.26 billion.
        if factor == 1 and other.value >= 100 * other.step and abs(figure.value - other.value) <= other.step / 2:
            return True
    return False


def _topics(figure: Figure, sentence: str, figures: Sequence[Figure]) -> frozenset[str]:
    """What the words right around a figure say that it measures."""
    start = max((each.end for each in figures if each.end <= figure.start), default=0)
    leading = _PHRASE_END.split(sentence[start : figure.start].rstrip(": *"))[-1].split()[-8:]
    trailing = _PHRASE_END.split(sentence[figure.end :])[0].split()[:6]
    return topics_of(" ".join([*leading, *trailing]))


def _near(figure: Figure, sentence: str, value: float) -> bool:
    """Whether the figure is `value` rounded. A hedged one may also be cut short, or rounded further."""
    gap = abs(figure.value - value)
    if gap <= figure.step * 0.5001:
        return True
    if gap > max(figure.step, figure.value * 0.05) or not _HEDGE.search(sentence[: figure.start]):
        return False
    is_round = round(figure.value / figure.step) % 5 == 0 and "." not in figure.text
    return is_round or gap < figure.step


def _derived(
    sentence: str, operands: Sequence[Figure], given: Sequence[Given], evidence: Sequence[Evidence], close: float
) -> Iterator[tuple[float, bool]]:
    """Values one step from what the sentence is about, each with whether it is a percentage."""
    topics = topics_of(sentence)
    amounts = list(dict.fromkeys([close, *(each.value for each in operands if not each.is_percent)]))
    named = [each.figure for each in given if each.topics & topics and not each.in_table]
    levels = [each.value for each in named if not each.is_percent and close / 3 < each.value < close * 3]
    for a, b in (*combinations(amounts, 2), *((close, level) for level in levels)):
        yield from _steps(a, b)
    percents = [each for each in operands if each.is_percent]
    for x, y in combinations(percents, 2):
        yield abs(x.value * (x.sign or 1) - y.value * (y.sign or 1)), True
    if _AS_RATIO.search(sentence):
        ranges = [each.figure.value for each in given if "true_range" in each.topics and not each.figure.is_percent]
        for a, b in permutations(amounts, 2):
            yield from (((a - b) / size, False) for size in (*ranges, *(b - c for c in amounts)) if a > b and size > 0)
    for table in (table for each in evidence for table in each.tables):
        yield from _across(table, topics, over_time=bool(_OVER_TIME.search(sentence)), margin="margin" in sentence)


def _steps(a: float, b: float) -> Iterator[tuple[float, bool]]:
    if a and b:
        low, high = sorted((a, b))
        yield from ((high - low, False), (high / low, False))
        yield from (((high / low - 1) * 100, True), ((1 - low / high) * 100, True), (low / high * 100, True))


def _across(
    table: Sequence[Sequence[Given]], topics: frozenset[str], *, over_time: bool, margin: bool
) -> Iterator[tuple[float, bool]]:
    named = [column for column in table if column[0].topics & topics]
    for column in named if over_time else ():
        values = [cell.figure.value for cell in column]
        for old, new in (*pairwise(values), *((value, values[-1]) for value in values[:-2])):
            if old:
                yield abs(new / old - 1) * 100, True
    wholes = [column for column in table if "revenue" in column[0].topics] if margin else []
    for part, whole in (*((part, whole) for part in named for whole in wholes), *permutations(named, 2)):
        # A margin can be any quarter's. Other ratios between columns are taken to be the latest.
        rows = list(zip(part, whole, strict=False))[0 if margin else -1 :] if len(part) == len(whole) else []
        for a, b in ((a.figure.value, b.figure.value) for a, b in rows if b.figure.value):
            yield from ((a / b * 100, True), (a / b, False))
