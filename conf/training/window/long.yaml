# @package training
window: 128
