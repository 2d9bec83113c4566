# @package training
solver: midpoint
