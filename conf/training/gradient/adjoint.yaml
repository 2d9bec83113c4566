# @package training
adjoint: true
