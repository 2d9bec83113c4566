# Your own torch module: model.module._target_=mine.Net +model.module.width=32
_target_: eqdisc.Network
module:
  _target_: ???
order: 1
