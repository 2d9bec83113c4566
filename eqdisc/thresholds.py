"""The numbers that decide what a fit returns, each with its reason. Scores are in −2 log likelihood.

Limits on time and memory, which change no answer that fits within them, stay beside the code that they limit.
`scripts/benchmarks/ablation.py` measures what each special case is worth.
"""

# The optimiser

# A step that gains less moves no constant by more than half a standard error.
DEVIANCE_TOLERANCE = 0.3
# A fit has not converged if its next step promises to leave less than this share of the squared residuals.
UNCONVERGED = 0.5
# A network's step is slow if it gains less for each weight in use; a weight itself costs 2.
SLOW_GAIN = 0.05
# The solver's error in an interval, in noise deviations. It must stay small when a few dozen add up.
MESH_TOLERANCE = 0.05
# Points that stand for the fitted curves; enough for a slope's maximum in a few dimensions.
COVER_POINTS = 4000

# Continuation

# The slacks, in noise deviations for each step. Forecasts reach about 1/slack samples: under one, three, fifty.
LOOSE = 3.0
MIDDLE = 0.3
FIRM = 0.02
# So little that the nodes are a solution over whole runs.
NO_SLACK = 1e-6
# A simulation follows the data if it misses by under this share of their variation.
FOLLOWING = 0.35
# Weights of readings that shift by less against each other hardly change the choice of terms.
WEIGHT_SHIFT = 1.3

# The prior over equations, in −2 log odds

# One more coefficient, whatever its term: most entries of a library are absent.
COLUMN_COST = 2.5
# A term without the state whose rate it sets. Most rates depend on their own state.
FOREIGN_COST = 2.0
# A state's own linear term is the commonest of all.
DECAY_DISCOUNT = 2.0
# The share of a term's cost that is paid again in a further equation: a flux leaves one state for another.
REUSE_SHARE = 0.5
# Being a function and not a monomial, and being multiplied by a variable.
FUNCTION_COST = 3.0
FACTOR_COST = 2.0
# Each degree beyond the second, in amounts. With no symmetry in sign, a square comes first.
HIGH_DEGREE_COST = 1.5
# A curve in an input or in a narrow range, or a function of a velocity that is no law of friction.
UNUSUAL_COST = 4.0
# The sine of a variable that is small and always positive, or that swings over several turns.
UNLIKE_ANGLE_COST = 6.0
# A negative constant in a formula, whose author puts the signs in.
WRONG_SIGN_COST = 6.0
# Friction that speeds the motion up.
PUSHING_FRICTION_COST = 6.0
# A term usually sets between these multiples of its state's rate.
SMALL_WEIGHT = 0.02
LARGE_WEIGHT = 3.0

# The search

# A model within this of the best is refitted, since a linearised score can be about that far off.
SEARCH_MARGIN = 12.0
# What a constant is expected to cost once it is fitted: the logarithm of a few hundred readings.
EXPECTED_WEIGHT_COST = 5.0
# While each step leaves less than this share of the residuals, inner constants may yet go far.
CONVERGING = 0.3
# Two optima of a formula within this are both reported.
TIE = 3.0
# Log-normal noise must be this much likelier than Gaussian noise that grows with the reading.
LOGNORMAL_COST = 4.0
# The two differ only where the noise is at least about this share of a reading.
SKEWED_NOISE = 0.1

# What a constant of a composed law is expected to cost. Such laws are sought in precise data, which settle it well.
LAW_CONSTANT_COST = 8.0
# An equation is searched for a composed law if its nonlinear terms count for this many, by `Candidate.curved`.
UNUSUAL_EQUATION = 3.0
# Under a restricted library, it is checked against terms with inner constants from this many.
CURVED_EQUATION = 2.0
# A law of this price, about that of three fluxes, is searched once more even though it fits.
INTRICATE_LAW = 85.0

# Residuals that are not noise

# Standard errors of autocorrelation. Noise passes this in about one test of ten thousand.
CORRELATED = 3.8
# The same for all states together, in a record of under SHORT_RECORD values, which can hardly reach that.
CORRELATED_IF_SHORT = 2.7
SHORT_RECORD = 40
# How many of a state's residuals count as independent: while they are correlated, and once no model is exact.
EFFECTIVE_SIZE_IF_CORRELATED = 300
EFFECTIVE_SIZE_IF_INEXACT = 50
# Noise that is more correlated than this from one sample to the next cannot be told from a missing term.
LONGEST_MEMORY = 0.95
# Constants fitted to one whole record also fit its drift, so it is forecast in stretches. Each counts once.
FORECAST_STRETCHES = 12
# Samples in such a stretch, at least. Weak effects such as friction show only over many.
LEAST_HORIZON = 300
# A jump has no slope, so it is fitted as a ramp over this share of its argument's range.
RAMP_WIDTH = 0.01
# Starts are fixed at the data if the residuals grow by less than the first, or the second where free ones drift.
FIXED_START_PRICE = 1.25
DRIFTING_START_PRICE = 3.0
# An exponent above 2 must cut the constants' variance to this share, since its own estimate is noisy.
WORTHWHILE_POWER = 0.7

# The choice of a structure

# However correlated the misses of a simulation are, they count as at least this many: a constant must then save 5%.
LEAST_EFFECTIVE_SIZE = 40
# And as at most this many times the root of their number.
FLAWED_SIZE = 2.5
# A mode that does not settle within the record. It fits any drift, and carries that on in a forecast.
UNSETTLED_COST = 6.0
# A switch at a moment that nobody recorded, as a term of a rival and as part of the result.
SWITCH_COST = 6.0
ADDED_SWITCH_COST = 14.0
# Real sensors and systems have flaws of about this share of the variation, which no structure should chase. They are
# taken to be at most the second times the noise, so that precise simulations still show a weak mode.
USUAL_FLAWS = 0.025
FLAWS_OVER_NOISE = 5.0
# A fit that explains the data down to the noise is this much more probable than its error alone says.
EXACT_ADVANTAGE = 6.0
# A hidden state, beyond the price of its constants.
HIDDEN_STATE_COST = 2.0
# A model that diverges just outside its data.
RUNAWAY_COST = 12.0
# A first fit whose simulation misses by under this share of the variation is not challenged.
CLOSE_ENOUGH = 0.003
# A challenger that misses held-out data by this share of their variation has found nothing.
USELESS = 0.7
# Two forecasts are as good if the logarithms of their mean squared errors differ by less.
AS_GOOD_A_FORECAST = 0.2

# Networks

# A bias of about two spreads lets a unit's bend lie anywhere among the data.
BIAS_PRECISION = 0.25
# The sharpest that a unit may bend, over one spread of its input: usually, and near the edge of a stated class.
USUAL_BEND = 10.0
GENTLE_BEND = 1.0
# With fewer weights in use for each unit, more units would add nothing.
BUSY_UNIT = 1.3
# What the weak form leaves of a network that is wide enough, in noise variances. Smoothing adds to the noise.
EXPLAINED = 4.0
# The precision of a deep network's weights, which is about that of their usual first values.
DEEP_PRECISION = 15.0
# One layer is enough if it misses held-out runs by this times the noise's variance, plus this share of the rates.
SHALLOW_EXCESS = 1.3
SHALLOW_ERROR = 0.035
# And if its twin differs from it, over the box around the data, by under this share of the usual rates.
SHALLOW_WILDNESS = 0.2
# A deep network that is trained briefly may have this multiple of one layer's squared error, since it has more to gain.
DEEP_HANDICAP = 3.0

# The verdict

# A rival within odds of 150 to 1 counts. One more term of no effect counts only within 7 to 1.
CLOSE_RIVAL = 10.0
VERY_CLOSE_RIVAL = 4.0
# An equation whose nonlinear terms count for this many, by `Candidate.curved`, is flexible enough to mimic others.
FLEXIBLE_EQUATION = 6.0
# The share by which a rate must differ around the data for a rival to forecast otherwise.
MATERIAL_DIFFERENCE = 0.1
# An inexact model is of use if, beyond the noise, it forecasts held-out data to this share of their variation.
APPROXIMATE = 0.35
# Held-out errors beyond this multiple of the noise mean that the constants rest on a few samples.
HELD_OUT_RATIO = 1.5
# The squared motion, in noise units, that noise alone may show: five deviations.
STILL_MOTION = 25.0
# Residuals may exceed the scatter between neighbours by this factor, since a smoother can underrate that.
EXCESS_NOISE = 2.5
# A factor that makes 80% of its change within this share of a variable's range acts as a switch.
NEAR_STEP = 0.12
# A departure from a relation among the states is lost in the noise if its squares sum to less.
UNSEEN_DEPARTURE = 40.0
# A network never reaches the noise of precise data. Held-out rollouts within this share of the variation are as good.
NETWORK_ERROR = 0.01
# Two networks that differ by more than this share of the rates, near the data, cannot both be within 10% with margin.
NETWORK_DISAGREEMENT = 0.07
# Away from the data, the error of a network grows by about this share of what that of a polynomial would.
POLYNOMIAL_SHARE = 0.2
