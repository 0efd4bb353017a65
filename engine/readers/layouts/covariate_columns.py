"""The columns of a table of covariates: whom each row is for, and then any numbers."""

from gridbench.engine.readers.layouts.wide import with_numbers
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.study.covariates import EVERY_SERIES

BY_SITE = "covariates by site"  # the name of this layout, where the ids are sites'


def site_covariates(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Group the rows by site, if they name a site and no series."""
    site, header = mapping.description.settings.site_id, mapping.columns.pop("site_id", None)
    if header:
        mapping.harmless.add(header)
    if mapping.has("series_id") or (site is None and header is None):
        return None
    if site is not None:
        mapping.constants["series_id"] = mapping.label(site)
    elif header is not None:
        mapping.columns["series_id"] = header
    return [mapping]


def covariate_columns(mapping: ColumnMapping) -> None:
    """Read every other column that holds numbers, or that `known_ahead` names, under its own header."""
    if not mapping.has("series_id"):
        mapping.constants["series_id"] = EVERY_SERIES
    named = {name.casefold() for name in mapping.description.settings.known_ahead}
    untimed = [header for header in mapping.unused if not mapping.sheet.schema[header].is_temporal()]
    numeric = with_numbers(mapping, untimed, mapping.sheet.unproven)
    for header in mapping.unused:
        name = header.strip()
        if mapping.has(name) or name.startswith(("_", "#", "Unnamed")):
            continue
        if name.casefold() in named or header in numeric:
            mapping.columns[name] = header
            mapping.numbers.add(name)
