# @package training
solver: bosh3
