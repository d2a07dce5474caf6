dqn-cartpole:
  env: CartPole-v1
  total_steps: 200_000
  lr: [[0%, 1e-3], [100%, 1e-5]]
  mark: 475

dqn-minatar:
  env: Breakout-MinAtar
  total_steps: 1_000_000
  dueling: true
  n_step: 5
  num_envs: 32
  batch_size: 128
  lr: [[0%, 1e-3], [100%, 1e-4]]
  mark: 15

# The speed run, for a GPU: four gradient steps for each step of the 32 environments.
dqn-pong:
  env: Pong-v5
  total_steps: 600_000
  dueling: true
  n_step: 5
  num_envs: 32
  batch_size: 256
  replay_ratio: 32
  replay_capacity: 200_000
  learning_starts: 8000
  target_mix: 0.04
  lr: 1e-3
  epsilon: [[0%, 1], [3.3333%, 0.002]]
  mark: 18

# Small frames and a small network: on a CPU, arithmetic is the limit.
dqn-pong-cpu:
  base: dqn-pong
  total_steps: 500_000
  image_size: 42
  normalize_obs: true  # the ball is faint at this size, and stands out once each pixel is scaled
  network: [[16, 6, 3], [32, 3, 2], 256]
  num_envs: 16
  batch_size: 128
  replay_ratio: 8
  target_mix: 0.02
  lr: [[0%, 1e-3], [62.5%, 1e-3], [100%, 1e-4]]
  epsilon: [[0%, 1], [6%, 0.01], [62.5%, 0.002]]
  mark: 18

# CleanRL's settings for DQN.
dqn-atari:
  env: Pong-v5
  total_steps: 10_000_000
  double: false
  n_step: 1
  huber_delta: null
  num_envs: 4  # one gradient step for each step of the four
  batch_size: 32
  replay_ratio: 8
  replay_capacity: 1_000_000
  learning_starts: 80_000
  target_period: 1000
  lr: 1e-4
  optimizer_eps: 1e-8
  max_grad_norm: null
  epsilon: [[0%, 1], [10%, 0.01]]
  mark: 20.3
  reference: [20.3, CleanRL]

dqn-breakout:
  base: dqn-atari
  env: Breakout-v5
  mark: 367
  reference: [367, CleanRL]

dqn-beamrider:
  base: dqn-atari
  env: BeamRider-v5
  mark: 6673
  reference: [6673, CleanRL]

dqn-qbert:
  base: dqn-atari
  env: Qbert-v5
  mark: 9497
  reference: [9497, SB3 zoo]

dqn-spaceinvaders:
  base: dqn-atari
  env: SpaceInvaders-v5
  mark: 1442
  reference: [1442, CleanRL]

# All parts of Rainbow (Hessel et al., 2018), with DQN's mark.
rainbow-atari:
  base: dqn-breakout
  total_steps: 50_000_000
  double: true
  dueling: true
  noisy: true
  n_step: 3
  num_atoms: 51
  huber_delta: 1
  prioritized: true
  priority_beta: [[0%, 0.4], [100%, 1]]
  epsilon: 0
  learning_starts: 20_000
  target_period: 8000
  lr: 6.25e-5
  optimizer_eps: 1.5e-4
  max_grad_norm: 10
  mark: 367
