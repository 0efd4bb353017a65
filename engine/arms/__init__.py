"""Ways of forecasting: models, and the stages that follow them."""
