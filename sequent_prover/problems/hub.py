"""Finds one split's files in a data set on the Hugging Face hub, or in a folder that is laid out like one."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from sequent_prover.files import TABLE_FORMATS, read_text, table_format
from sequent_runtime.errors import UserError

_SPLITS = {"test": "test", "validation": "validation|valid|val|dev", "train": "train|training"}
_FORMATS = (*TABLE_FORMATS, ".xml", ".txt")
_NOT_DATA = re.compile(
    r"(?:^|/)(?:\.|dataset_(?:infos?|dict)\.json|state\.json|licen[sc]e|readme|requirements)", re.I
)


class NotDownloaded(UserError):
    pass


def split_files(source: str, config: str = "", split: str = "", pattern: str = "*") -> list[Path]:
    """With no `split`, it is the test split, or else the validation split, or else all there is."""
    names, fetch = _listing(source)
    configs = _configs(fetch("README.md")) if "README.md" in names else {}
    names = [name for name in names if table_format(Path(name)) in _FORMATS and not _NOT_DATA.search(name)]
    names = [name for name in names if fnmatch(name, pattern)] or names
    if configs:
        config = config or ("default" if "default" in configs or len(configs) > 1 else next(iter(configs)))
        if config not in configs:
            raise UserError(f"{source} has no configuration {config!r}, only {', '.join(configs)}")
        splits = {
            name: [each for each in names if any(fnmatch(each, glob) for glob in globs)]
            for name, globs in configs[config].items()
        }
    else:
        within = [name for name in names if config in re.split(r"[/.]", name)]
        if config and not within and any("/" in name.removeprefix("data/") for name in names):
            raise UserError(f"{source} has no configuration {config!r}")
        names = within or names
        splits = {
            name: _named(names, words)
            for name, words in ({split: re.escape(split)} | _SPLITS).items()
            if name
        }
    splits = {name: files for name, files in splits.items() if files}
    if split and split not in splits:
        raise UserError(
            f"{source} has no split {split!r}" + (f", only {', '.join(splits)}" if splits else "")
        )
    chosen = splits.get(split) or splits.get("test") or splits.get("validation") or names
    if not chosen:
        raise UserError(f"{source} has no data files. A data set that is only a script cannot be read")
    # The same rows often stand in two formats.
    best = min((table_format(Path(name)) for name in chosen), key=_FORMATS.index)
    twins = best in (".parquet", ".arrow")
    return [fetch(name) for name in chosen if not twins or table_format(Path(name)) == best]


def _named(names: Sequence[str], words: str) -> list[str]:
    """`train_pool` and `AR_TrainingData` are train; `latest` is not test."""
    spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower() for name in names)
    return [
        name
        for name, text in zip(names, spaced, strict=True)
        if re.search(rf"(?<![a-z])({words})(?![a-z])", text)
    ]


def _configs(readme: Path) -> dict[str, dict[str, list[str]]]:
    """Each configuration's splits and their file patterns, from the card's front matter."""
    front = re.match(r"\s*---\n(.*?)\n---", read_text(readme), re.S)
    configs: dict[str, dict[str, list[str]]] = {}
    try:
        for config in (yaml.safe_load(front[1]) or {}).get("configs", []) if front else []:
            entries: Any = config.get("data_files", [])
            for entry in entries if isinstance(entries, list) else [entries]:
                split, globs = (
                    (entry["split"], entry["path"]) if isinstance(entry, dict) else ("train", entry)
                )
                splits = configs.setdefault(str(config["config_name"]), {})
                splits.setdefault(split, []).extend([globs] if isinstance(globs, str) else globs)
    except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        raise UserError(f"{readme}: cannot read its `configs` ({error})") from None
    return configs


def _listing(source: str) -> tuple[list[str], Callable[[str], Path]]:
    if (folder := Path(source)).is_dir():
        return sorted(
            str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()
        ), folder.joinpath
    import huggingface_hub

    def ask(function: Callable[..., Any], *arguments: str) -> Any:
        try:
            return function(source, *arguments, repo_type="dataset")
        except Exception as error:  # The hub client raises its HTTP library's errors as well as its own.
            reason = str(error).strip().partition("\n")[0]
            raise NotDownloaded(f"cannot get the data set {source} from the hub: {reason}") from error

    download = partial(ask, huggingface_hub.hf_hub_download)
    return sorted(ask(huggingface_hub.list_repo_files)), lambda name: Path(download(name))
