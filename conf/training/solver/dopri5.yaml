# @package training
solver: dopri5
