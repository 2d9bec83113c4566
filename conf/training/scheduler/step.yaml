_target_: torch.optim.lr_scheduler.StepLR
step_size: 1000
gamma: 0.3
