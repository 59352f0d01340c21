from . import bias_variance as bias_variance
from . import proportion as proportion
from . import ridge_forms as ridge_forms
from . import robbins as robbins
from . import single_mean as single_mean
from . import stein as stein
