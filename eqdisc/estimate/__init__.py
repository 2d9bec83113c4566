"""The state-space estimator: a Kalman filter under damped Gauss-Newton steps. It imports no torch."""
