_target_: eqdisc.train.soap.Soap
