pqn-cartpole:
  env: CartPole-v1
  total_steps: 300_000
  gamma: 0.995
  lr: [[0%, 1e-3], [60%, 1e-4], [100%, 1e-6]]
  normalize_obs: false  # with it, about one seed in ten forgets how to balance late in the run
  mark: 475

pqn-minatar-breakout:
  env: Breakout-MinAtar
  total_steps: 4_000_000
  network: [128, 128]
  num_envs: 128
  num_epochs: 2
  minibatch_size: 512
  lr: [[0%, 2e-3], [100%, 1e-5]]
  mark: 28
  reference: [28, gymnax PPO]

pqn-minatar-asterix:
  base: pqn-minatar-breakout
  env: Asterix-MinAtar
  mark: 15
  reference: [15, gymnax PPO]

pqn-minatar-freeway:
  base: pqn-minatar-breakout
  env: Freeway-MinAtar
  mark: 58
  reference: [58, gymnax PPO]

pqn-minatar-spaceinvaders:
  base: pqn-minatar-breakout
  env: SpaceInvaders-MinAtar
  mark: 131
  reference: [131, gymnax PPO]

pqn-atari:  # Gallici et al., 2024
  env: Pong-v5
  total_steps: 10_000_000
  num_envs: 128
  minibatch_size: 128
  optimizer: radam
  optimizer_eps: 1e-8
  epsilon: [[0%, 1], [10%, 0.001]]
  mark: 18
