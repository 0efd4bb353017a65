from .bootstrap import block_bootstrap as block_bootstrap
from .crps import fair_crps as fair_crps
from .kalman import KalmanModel as KalmanModel
from .kalman import kalman_filter as kalman_filter
from .passthrough import pass_through as pass_through
from .pinball import PinballTotals as PinballTotals
from .pinball import pinball_totals as pinball_totals
from .sorting import member_quantiles as member_quantiles
