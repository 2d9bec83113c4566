# @package training
solver: dopri8
