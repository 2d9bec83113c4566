# @package training
window: 8
