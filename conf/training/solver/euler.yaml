# @package training
solver: euler
