_target_: torch.optim.lr_scheduler.CosineAnnealingLR
T_max: null  # the number of steps
