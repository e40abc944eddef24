"""Words what hindsight has found as edits of the run's own tracks."""

from collections.abc import Collection, Iterator, Mapping
from itertools import count

from contourflow.hindsight.objects import Found, Objects, Piece
from contourflow.io.prompts.stored import Edit, Gap, IdentityEdit, Prompt
from contourflow.zones.params import PARAMS

# What is seen for less than this is no object, unless it had its own track, and was surely real or
# went so many of its sizes.
_BRIEF_S, _SURE_SCORE, _FAR_SIZES = 0.6, 0.9, 1.0


def edits_of(
    objects: Objects,
    leads: Mapping[int, Prompt],
    frames: range,
    next_id: int,
    taken: Collection[int],
    radius: int,
) -> list[Edit]:
    """`leads` track objects backwards from their starts, by track.

    New ids begin at `next_id`, and those that are `taken` stay as they are. Full boxes are smoothed
    over `radius` frames.
    """
    kept = [each for each in objects.found if objects.count or _is_real(each, objects, frames)]
    shown = _shown_ids(kept, objects, next_id, taken)
    spare = count(max([next_id, *(each + 1 for each in shown.values())]))
    edits: list[Edit] = []
    starts: dict[Piece, int] = {}
    for piece in (piece for each in kept for piece in each.pieces):
        starts[piece] = piece.first
        if (lead := leads.get(piece.track)) and lead.frame == piece.first and piece.owner:
            start = max(lead.back_to, piece.owner.before[piece.first] + frames.step)
            if start < piece.first:
                starts[piece] = start
                edits.append(lead.model_copy(update={"back_to": start}))

    ids: dict[Piece, int] = {}
    for track, pieces in objects.pieces.items():
        holder = track
        for piece in pieces:
            wanted = shown.get(piece.owner) if piece.owner and piece is piece.owner.pieces[0] else 0
            is_first = piece is pieces[0]
            if is_first and (wanted == track or track not in shown.values()):
                ids[piece] = track
                continue
            ids[piece] = wanted if wanted and wanted >= next_id else next(spare)
            cut = 0 if is_first else piece.first
            edits.append(IdentityEdit(kind="split", id=holder, other=ids[piece], cuts=(cut,)))
            holder = ids[piece]
    for piece, at in ids.items():
        if piece.owner not in shown:
            edits.append(Prompt(id=at, scope="both", size=(0, 0), remove=True))

    for found, at in shown.items():
        for piece in found.pieces:
            if ids[piece] != at:
                cut = 0 if piece is found.pieces[0] else starts[piece]
                edits.append(IdentityEdit(kind="merge", id=at, other=ids[piece], cuts=(cut,)))
        if gaps := tuple(_gaps(found, starts, frames, bool(objects.count))):
            edits.append(IdentityEdit(kind="bridge", id=at, gaps=gaps))
        is_whole = found.pieces == objects.pieces[found.pieces[0].track]
        if found.label is not None and (len(found.labels) > 1 or not is_whole):
            edits.append(IdentityEdit(kind="label", id=at, label=found.label))
        if radius:
            edits.append(IdentityEdit(kind="smooth", id=at, radius=radius))
    return edits


def misfit(objects: Objects, frames: range) -> str | None:
    """What speaks against the count, if anything."""
    if (wanted := objects.count) is None:
        return None
    in_view = objects.in_view
    if wanted > len(objects.found):
        return f"only {len(objects.found)} of them were found"
    if (more := sum(n for seen, n in in_view.items() if seen > wanted) / len(frames)) > 0.2:
        return f"more are in view on {more:.0%} of the frames, and those are left out"
    if (every := sum(n for seen, n in in_view.items() if seen >= wanted)) < len(frames) / 4:
        return f"so many are in view on only {every / len(frames):.0%} of the frames"
    return None


def _is_real(found: Found, objects: Objects, frames: range) -> bool:
    """What the file's end cuts short gets the benefit of the doubt."""
    is_cut_off = all(each is not objects.pieces[each.track][0] for each in found.pieces)
    is_unsure = is_cut_off or (found.score < _SURE_SCORE and found.way < _FAR_SIZES)
    is_slight = found.score < PARAMS.min_score or (is_unsure and found.seconds < _BRIEF_S)
    return not is_slight or found.last_frame == frames[-1]


def _shown_ids(
    kept: list[Found], objects: Objects, next_id: int, taken: Collection[int]
) -> dict[Found, int]:
    """An object keeps the id that it started with, if it can. A count's ids start at 1."""
    own = {
        e: e.pieces[0].track for e in kept if e.pieces[0] is objects.pieces[e.pieces[0].track][0]
    }
    free: Iterator[int] = count(next_id)
    if objects.count:
        lowest = [at for at in range(1, len(kept) + len(taken) + 1) if at not in taken][: len(kept)]
        own = {found: at for found, at in own.items() if at in lowest}
        free = (at for at in lowest if at not in own.values())
    return {each: own.get(each) or next(free) for each in kept}


def _gaps(
    found: Found, starts: Mapping[Piece, int], frames: range, to_the_ends: bool
) -> Iterator[Gap]:
    """Less what has been tracked backwards."""
    earlier = {piece.first: starts[piece] for piece in found.pieces}
    if to_the_ends and (start := starts[found.pieces[0]]) > frames[0]:
        yield None, start
    for before, after in found.gaps:
        assert before is not None and after is not None
        if (after := earlier.get(after, after)) > before + frames.step:
            yield before, after
    if to_the_ends and found.last_frame < frames[-1]:
        yield found.last_frame, None
