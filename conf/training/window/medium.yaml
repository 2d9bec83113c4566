# @package training
window: 32
