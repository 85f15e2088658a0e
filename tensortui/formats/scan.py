"""From a path to a dump. Only headers are read."""

import os
from dataclasses import replace
from functools import partial

from tensortui.core.dump import BY_NAME, JOURNAL_FILE, OPS_FILE, ORDER_FILE, Dump, Problem
from tensortui.core.errors import ReadError
from tensortui.core.names import Namer
from tensortui.core.progress import SILENT, Progress
from tensortui.core.settings import Settings
from tensortui.core.tensor import Tensor
from tensortui.core.urls import as_url, without_secrets
from tensortui.formats.checkpoints import with_checkpoint
from tensortui.formats.contents import Contents, Kind, NoTensors
from tensortui.formats.folder_logs import add_log, commenting_logs
from tensortui.formats.journal import with_journal
from tensortui.formats.likes import Likes, ends_of
from tensortui.formats.lost_files import lost_files
from tensortui.formats.onnx_file import MODEL
from tensortui.formats.order import by_list, by_time_or_name, within_list
from tensortui.formats.order_file import reordered, with_given_order
from tensortui.formats.parts import part_of, split_part
from tensortui.formats.ranks import open_ranks, rank_folders
from tensortui.formats.raw_spec import RawSpec, parse_raw
from tensortui.formats.registry import read_file
from tensortui.formats.shard_sets import missing_shards, rest_of_set
from tensortui.formats.stray_text import set_aside
from tensortui.formats.vocabulary import TOKENIZER_FILE, with_vocabulary
from tensortui.storage.files import File, Listing
from tensortui.storage.listing import list_files


def open_dump(path: str, settings: Settings, progress: Progress = SILENT) -> Dump:
    """Whatever cannot be read becomes one of the dump's problems."""
    whole, part = split_part(path)
    if part:
        return part_of(open_dump(whole, settings, progress), part)
    path = as_url(path)
    label = without_secrets(path)
    read = partial(_dump_of, settings, parse_raw(settings.raw), progress)
    try:
        listing = list_files(path)
    except ReadError as error:
        return Dump(label, {}, problems=(Problem(error.path, error.cause),))
    if rank_folders(listing):
        return open_ranks(label, listing, settings, read)
    return read(label, listing)


def _dump_of(
    settings: Settings, raw: RawSpec | None, progress: Progress, path: str, listing: Listing
) -> Dump:
    order_file = listing.files.pop(ORDER_FILE, None) if listing.is_folder else None
    journal = listing.files.pop(JOURNAL_FILE, None) if listing.is_folder else None
    tokenizer = listing.files.pop(TOKENIZER_FILE, None) if listing.is_folder else None
    found = _read_headers(listing.files, listing, raw, progress)
    rest = {} if listing.is_folder else _other_shards(found, listing)
    found |= _read_headers(rest, listing, raw, progress)
    listing.files |= rest
    if listing.is_folder:
        listing.problems += [
            Problem(listing.files[n].path, why) for n, why in missing_shards(found)
        ]
    aside = set_aside(found, listing, order_file) if listing.is_folder else {}
    if listing.is_folder or rest:
        found = with_checkpoint(found)
    tensors, order = _arranged(found, listing)
    notes = [f"{listing.files[n].path}: {note}" for n, each in found.items() for note in each.notes]
    single = not listing.is_folder and len(tensors) == 1
    problems, skipped = tuple(listing.problems), tuple(listing.skipped)
    stamps = {f.path: (f.size, f.changed_ns or f.modified_ns) for f in listing.files.values()}
    dump = Dump(path, tensors, order, single, problems, skipped, tuple(notes), stamps, aside=aside)
    dump = replace(dump, broke_off=next(filter(None, (c.broke_off for c in found.values())), None))
    dump = with_vocabulary(dump, tokenizer.path) if tokenizer else dump
    try:
        if order_file:
            dump = reordered(dump, order_file, ORDER_FILE)
            dump = replace(
                dump, problems=problems + lost_files(order_file, dump, listing, settings)
            )
    except ReadError as error:
        dump = replace(dump, problems=(*problems, Problem(error.path, error.cause)))
    return with_given_order(with_journal(dump, journal) if journal else dump, settings.order)


def _read_headers(
    files: dict[str, File], listing: Listing, raw: RawSpec | None, progress: Progress
) -> dict[str, Contents]:
    found, likes = {}, Likes()
    progress.begin("reading headers", len(files))
    for (name, file), ends in zip(files.items(), ends_of(list(files.values())), strict=True):
        progress.advance(1)
        stem, _, extension = name.rpartition(".")
        if not stem or "/" in extension or not listing.is_folder:  # `splitext` is slow
            stem, extension = os.path.splitext(name)
        if contents := likes.like(file, stem, extension, ends):
            found[name] = contents
            continue
        try:
            if listing.is_folder and name.endswith(MODEL):
                raise NoTensors("a model; give its own path to read its weights")
            contents = read_file(file, stem, raw, progress)
        except ReadError as error:
            listing.problems.append(Problem(error.path, error.cause))
            continue
        except NoTensors as why:
            if listing.is_folder:
                listing.skipped.append(Problem(name, str(why)))
            else:
                listing.problems.append(Problem(file.path, str(why)))
            continue
        if contents is None:
            if name != OPS_FILE:  # our own, which has no operations unless ggml was dumped
                listing.skipped.append(Problem(name, "not a tensor file that tensortui knows"))
        else:
            listing.problems.extend(Problem(file.path, cause) for cause in contents.problems)
            found[name] = contents
            likes.add(file, extension, ends, contents)
    return found


def _other_shards(found: dict[str, Contents], listing: Listing) -> dict[str, File]:
    files = {}
    for name, contents in found.items():
        for shard in rest_of_set(name, contents):
            try:
                files[shard] = listing.files[name].beside(shard)
            except ReadError as error:
                listing.problems.append(Problem(error.path, f"a shard of {name}: {error.cause}"))
                break
    return files


def _arranged(found: dict[str, Contents], listing: Listing) -> tuple[dict[str, Tensor], str]:
    """Every tensor, in the order that the files and their logs suggest, and that order's source."""
    logs = commenting_logs(found)
    dumps = [name for name in found if found[name].tensors and name not in logs]
    files, order = by_time_or_name({name: listing.files[name].modified_ns for name in dumps})
    if len(files) == 1:
        order = found[files[0]].order
    tensors = _named({name: found[name] for name in files}, listing.is_folder)
    if not logs:
        return tensors, order
    dumped = set(tensors)
    orders = {log: add_log(tensors, log, found[log].tensors) for log in logs}
    covered = {log: len(dumped.intersection(listed)) for log, listed in orders.items()}
    best = max(covered, key=covered.__getitem__)
    if not covered[best]:
        return tensors, order
    # A log may name only some, such as one backend's ops. The others keep their place in time.
    arrange = by_list if order == BY_NAME else within_list
    return {name: tensors[name] for name in arrange(orders[best], tensors)}, best


def _named(found: dict[str, Contents], in_folder: bool) -> dict[str, Tensor]:
    if not in_folder:  # a file's names are unique already
        return {tensor.name: tensor for contents in found.values() for tensor in contents.tensors}
    namer, tensors, keyed = Namer(), {}, Kind.CONTAINER
    for file_name, contents in found.items():
        prefix = f"{os.path.splitext(file_name)[0]}/" if contents.kind is keyed else ""
        for tensor in contents.tensors:
            name = namer.unique(prefix + tensor.name)
            tensors[name] = tensor if name == tensor.name else replace(tensor, name=name)
    return tensors
