"""Which commits of the source the branch already has, from what its commits say and what they change.

To drop a needed fix as "already there" is the worst mistake, so a commit in doubt counts as absent.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache

from triage.history.changes import Change, History
from triage.history.commits import Commit
from triage.picks import messages, paths
from triage.picks.catalog import Catalog
from triage.picks.patches import Edit, Patches, share
from triage.picks.records import Carried, State

# The share of a commit's edits that a branch commit must have, by how firmly it names that commit.
_NEEDED = {"trailer": 0.1, "title": 0.3, "sha": 0.5, "pr-number": 0.5}
_NEEDED_UNNAMED = 0.85
_NEEDED_TO_REVERT = 0.8
_NEARLY_WHOLE = 0.98  # in a squash, a diff may pair a few lines otherwise
_FEW_LINES = 8  # so few can match by chance


class Matcher:
    """Follows the commits of `source` through those of a branch."""

    def __init__(self, source: History, catalog: Catalog, patches: Patches) -> None:
        self._source, self._catalog, self._patches = source, catalog, patches
        self._found: dict[int, Carried] = {}
        self._brought: dict[int, Set[Edit]] = {}  # the edits of each present pick that reached the branch
        self._undone: dict[int, set[Edit]] = defaultdict(set)
        self._pieces: dict[int, list[tuple[Commit, set[Edit]]]] = defaultdict(list)
        self._edits = cache(self._edits_of)
        self._substance = cache(self._substance_of)

    def inherit(self, number: int) -> None:
        """Start from a branch that descends from this commit."""
        pick = self._catalog.pick(number)
        self._found[number] = Carried(pick, pick.commit, "carried", ("ancestor",), 1)
        self._brought[number] = self._edits(number)

    def read(self, branch: History) -> dict[int, Carried]:
        """What has become of each commit by the end of `branch`: also if only named, or reverted."""
        for number, commit in enumerate(branch.commits):
            if not branch.is_merge(number):
                self._read(commit, branch.changes[number])
        self._complete_pieces([changes[-1] for changes in branch.by_file.values()])
        self._complete_merges()
        return dict(sorted(self._found.items()))

    def _read(self, commit: Commit, changes: Sequence[Change]) -> None:
        names = self._names(commit)
        repeated = {}
        for number in self._candidates(changes) | names.keys():
            repeated[number] = self._repeated(number, changes)
            if repeated[number]:
                self._pieces[number].append((commit, repeated[number]))
        shares = self._shares(repeated, changes, names)
        for number in names.keys() - shares.keys():
            if self._is_copy(number, names[number], changes):
                shares[number] = 1
        self._drop_reverted(commit, changes, shares.keys())
        for number in names.keys() | shares.keys():
            if number in self._brought:
                continue
            pick, evidence = self._catalog.pick(number), tuple(names.get(number, ()))
            if number in shares:
                state = self._state(number, shares[number], evidence, changes)
                self._found[number] = Carried(pick, commit, state, (*evidence, "content"), shares[number])
                if state != "partial":
                    self._brought[number] = repeated[number]
            elif number not in self._found and evidence != ("title",) and not messages.is_revert(commit):
                seen = share(self._substance(number, True), repeated[number])
                self._found[number] = Carried(pick, commit, "named-only", evidence, seen)

    def _state(self, number: int, seen: float, evidence: Sequence[str], changes: Sequence[Change]) -> State:
        """The lines that are missing may be the ones that matter, however few."""
        if seen == 1:
            return "carried"
        if not evidence:
            return "partial"
        files = {edit.file for edit in self._substance(number, True)}
        if seen < _NEARLY_WHOLE or not files <= _files(changes):
            return "adapted"
        counted = [change for change in changes if change.file in files]
        return "adapted" if "changes" in self._effects(number, counted) else "carried"

    def _complete_pieces(self, latest: Sequence[Change]) -> None:
        """A commit that reached the branch in several parts. `latest` is the last change to each file."""
        for number, pieces in self._pieces.items():
            if len(pieces) < 2 or (number in self._brought and self._found[number].state == "carried"):
                continue
            whole: set[Edit] = set()
            for _, edits in pieces:
                whole |= edits
            if self._edits(number) <= whole and self._effects(number, latest) == {"none"}:
                pick = self._catalog.pick(number)
                self._found[number] = Carried(pick, pieces[-1][0], "carried", ("content",), 1)
                self._brought[number] = whole

    def _complete_merges(self) -> None:
        """A merge whose commits were picked one by one is carried."""
        for number in range(len(self._source)):
            if number in self._brought:
                continue
            inner = self._source.merged_by(number)
            if inner and self._brought.keys() >= set(inner):
                self._found[number] = replace(self._found[inner[-1]], pick=self._catalog.pick(number))

    def _names(self, commit: Commit) -> dict[int, list[str]]:
        catalog, mentions = self._catalog, messages.mentions(commit)
        trailers = catalog.named(messages.Mentions(frozenset(messages.picked_from(commit.message))))
        kinds: dict[str, Iterable[int]] = {
            "trailer": trailers,
            "sha": catalog.named(messages.Mentions(mentions.shas)) - trailers,
            "pr-number": catalog.named(messages.Mentions(numbers=mentions.numbers)),
            "title": catalog.with_title(commit.title),
        }
        names: dict[int, list[str]] = {}
        for kind, numbers in kinds.items():
            for number in numbers:
                names.setdefault(number, []).append(kind)
        return names

    def _candidates(self, changes: Sequence[Change]) -> set[int]:
        """Those with at least half of their files, or all of their product files, among these."""
        files = _files(changes)
        shared = Counter(change.commit for file in files for change in self._source.by_file.get(file, ()))
        found = set()
        for number, count in shared.items():
            own = self._source.changes[number]
            product = _files(change for change in own if paths.is_product(change.path))
            if 2 * count >= len(own) or (product and product <= files):
                found.add(number)
        return found

    def _repeated(self, number: int, changes: Sequence[Change]) -> set[Edit]:
        found = self._patches.repeated(self._source.changes[number], changes)
        return found and found & self._edits(number)

    def _shares(
        self, repeated: Mapping[int, set[Edit]], changes: Sequence[Change], names: Mapping[int, list[str]]
    ) -> dict[int, float]:
        """The source commits that a branch commit carries, with the share that it has of each."""
        kept = set()
        for number, edits in repeated.items():
            if edits and (number in names or share(self._substance(number, True), edits) >= 0.3):
                kept.add(number)
        while True:
            shares, passed = {}, set()
            for number in kept:
                seen = repeated[number] | self._hidden_in_squash(number, repeated[number], kept)
                shares[number] = share(self._substance(number, number in names), seen)
                if self._is_enough(number, shares[number], names.get(number, []), repeated[number], changes):
                    passed.add(number)
            if passed == kept:
                return shares
            kept = passed

    def _hidden_in_squash(self, number: int, repeated: Set[Edit], members: Iterable[int]) -> set[Edit]:
        """A squash does not show the lines that one member adds and a later one removes."""
        others = set(members) - {number}
        hidden = set()
        for edit in self._edits(number) - repeated if others else ():
            for change in self._source.by_file[edit.file]:
                if change.commit not in others or (change.commit > number) != edit.is_added:
                    continue
                if (not edit.is_added, edit.text) in self._patches.of(change).by_text:
                    hidden.add(edit)
        return hidden

    def _is_enough(
        self,
        number: int,
        seen: float,
        evidence: Sequence[str],
        repeated: Set[Edit],
        changes: Sequence[Change],
    ) -> bool:
        if seen < min((_NEEDED[kind] for kind in evidence), default=_NEEDED_UNNAMED):
            return False
        if len(repeated) >= _FEW_LINES or "trailer" in evidence:
            return True
        effects = self._effects(number, changes)
        if effects == {"none"}:
            return True
        if effects == {"changes"} and seen < 1:
            return False
        return bool(evidence) or seen == 1 or 2 * len(repeated) > len(self._patches.edits(changes))

    def _is_copy(self, number: int, evidence: Sequence[str], changes: Sequence[Change]) -> bool:
        """For a commit whose lines cannot tell: an empty one, or a change of name, mode or layout."""
        return (
            ("trailer" in evidence or "title" in evidence)
            and _files(self._source.changes[number]) == _files(changes)
            and self._effects(number, changes) <= {"none"}
        )

    def _effects(self, number: int, changes: Sequence[Change]) -> set[str]:
        """What picking the commit once more would do to the files that the branch commit changed."""
        after = {change.file: change.new for change in changes}
        own = [change for change in self._source.changes[number] if change.file in after]
        return {self._patches.effect(change, after[change.file]) for change in own}

    def _drop_reverted(self, commit: Commit, changes: Sequence[Change], carries: Set[int]) -> None:
        for number in list(self._brought):
            is_later_pick = max(carries, default=-1) > number
            if self._reverts(commit, changes, number, is_later_pick):
                self._found[number] = replace(self._found[number], state="reverted", reverted_by=commit)
                del self._brought[number]
                self._undone.pop(number, None)
                self._pieces.pop(number, None)
            elif number in self._undone and not is_later_pick:
                self._drop_undone_part(changes, number)

    def _drop_undone_part(self, changes: Sequence[Change], number: int) -> None:
        """Where a commit puts some of a pick's files back as they were, the branch no longer has it whole."""
        found, substance = self._found[number], self._substance(number, True)
        undone = self._patches.undone(self._source.changes[number], changes) & substance
        touched = [change for change in changes if change.file in {edit.file for edit in undone}]
        if found.evidence == ("ancestor",) or "changes" not in self._effects(number, touched):
            return
        if not self._is_moved(undone, changes):
            left = share(substance, self._brought[number] - undone)
            self._found[number] = replace(found, state="adapted", share=min(left, found.share))
            self._pieces.pop(number, None)

    def _reverts(self, commit: Commit, changes: Sequence[Change], number: int, is_later_pick: bool) -> bool:
        """A commit that rewrites a pick's lines, or moves them, does not revert it."""
        found, brought = self._found[number], self._brought[number]
        undone = self._patches.undone(self._source.changes[number], changes) & brought
        targets, _ = messages.revert_targets(commit)
        if any(sha.startswith(tuple(targets.shas)) for sha in (found.by.sha, found.pick.sha)):
            return bool(undone) or not brought or "conflict" in self._effects(number, changes)
        if not undone:
            return False
        self._undone[number] |= undone
        gone = share(brought & self._substance(number, True) or brought, self._undone[number])
        if gone and targets.numbers & {found.pick.pr, found.by.pr}:
            return True
        if gone < _NEEDED_TO_REVERT or self._is_moved(undone, changes):
            return False
        if messages.is_revert(commit) or self._effects(number, changes) == {"changes"}:
            return True
        return not is_later_pick and 2 * len(undone) > len(self._patches.edits(changes))

    def _is_moved(self, undone: Set[Edit], changes: Sequence[Change]) -> bool:
        """Whether the lines that a commit takes away turn up elsewhere in it."""
        taken = {edit.text for edit in undone if edit.is_added}
        taken -= {edit.text for edit in undone if not edit.is_added}
        added = {edit.text for edit in self._patches.edits(changes) if edit.is_added}
        return 2 * len(taken & added) > len(taken)

    def _edits_of(self, number: int) -> frozenset[Edit]:
        return self._patches.edits(self._source.changes[number])

    def _substance_of(self, number: int, is_named: bool) -> frozenset[Edit]:
        """A backport may leave out tests and comments and, if it names its original, documents."""
        edits = self._edits(number)
        files = set()
        for change in self._source.changes[number]:
            if paths.is_product(change.path) or not (is_named or paths.is_test(change.path)):
                files.add(change.file)
        return frozenset(edit for edit in edits if edit.file in files and not edit.is_comment) or edits


def _files(changes: Iterable[Change]) -> set[str]:
    return {change.file for change in changes}
