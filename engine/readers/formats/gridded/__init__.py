"""NetCDF, Zarr and GRIB, read through xarray as long tables of the points that the study needs."""
