a2c-cartpole:
  env: CartPole-v1
  total_steps: 1_000_000
  lr: [[0%, 1e-3], [100%, 1e-4]]
  mark: 475

a2c-minatar:
  env: Breakout-MinAtar
  total_steps: 5_000_000
  network: [128, 128]
  num_envs: 64
  rollout_length: 20
  lr: [[0%, 2e-3], [100%, 1e-4]]
  entropy_coef: [[0%, 0.1], [100%, 0.01]]
  mark: 15

a2c-pong:
  env: Pong-v5
  total_steps: 10_000_000
  lr: [[0%, 7e-4], [200%, 1e-5]]
  mark: 17.3
  reference: [17.3, SB3 zoo]

a2c-breakout:
  base: a2c-pong
  env: Breakout-v5
  mark: 374
  reference: [374, RLlib]

a2c-beamrider:
  base: a2c-pong
  env: BeamRider-v5
  mark: 1401
  reference: [1401, RLlib]

a2c-qbert:
  base: a2c-pong
  env: Qbert-v5
  mark: 3620
  reference: [3620, RLlib]

a2c-spaceinvaders:
  base: a2c-pong
  env: SpaceInvaders-v5
  mark: 692
  reference: [692, RLlib]
