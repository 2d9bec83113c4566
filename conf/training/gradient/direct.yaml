# @package training
adjoint: false
