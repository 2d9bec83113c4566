# @package training
solver: rk4
