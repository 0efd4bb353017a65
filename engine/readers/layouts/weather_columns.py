"""The columns of a weather table, beyond its keys."""

from gridbench.engine.readers.parsing.column_mapping import ColumnMapping


def weather_columns(mapping: ColumnMapping) -> None:
    """Keep a plain weather table's other numeric columns, under their own names."""
    is_plain = not {"Open Climate Fix", "Open-Meteo"}.intersection(mapping.layouts)
    if is_plain and mapping.has("temperature") and "temperature" not in mapping.description.settings.columns:
        for header in mapping.unused:
            name = header.strip().lower()
            if (
                mapping.sheet.schema[header].is_numeric()
                and not mapping.has(name)
                and not name.startswith(("_", "#"))
            ):
                mapping.columns[name] = header
                mapping.numbers.add(name)
