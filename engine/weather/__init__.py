"""Weather as an arm may see it: the sun, upsampling, calibration and ensembles."""
