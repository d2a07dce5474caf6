sac-pendulum:
  env: Pendulum-v1
  total_steps: 20_000
  network: [64, 64]
  critic_layers: [64, 64]
  n_step: 3
  lr: 3e-3
  mark: -200
  reference: [-157, SB3]

sac-halfcheetah:
  env: envpool:HalfCheetah-v4
  total_steps: 1_000_000
  gamma: 0.98
  learning_starts: 10_000
  lr: [[0%, 1e-3], [50%, 1e-3], [100%, 1e-4]]
  mark: 9635
  reference: [9635, CleanRL]

sac-hopper:
  env: envpool:Hopper-v4
  total_steps: 1_000_000
  gamma: 0.995  # with 0.99, the last policy often falls halfway
  n_step: 2  # with 3, some seeds stay at a short hop for long
  critic_layers: [128, 128]
  replay_ratio: 16
  learning_starts: 5000
  lr: [[0%, 1e-3], [40%, 1e-3], [100%, 1e-5]]
  mark: 2310
  reference: [2310, CleanRL]

sac-paper:  # Haarnoja et al., 2018, table 1
  env: envpool:HalfCheetah-v4
  total_steps: 1_000_000
  num_envs: 1
  network: [256, 256]
  normalize_obs: false
  normalize_rewards: false
  batch_size: 256
  replay_ratio: 256
  lr: 3e-4
  target_mix: 0.005
  mark: 9635
  reference: [9635, CleanRL]
