impala-cartpole:
  env: CartPole-v1
  total_steps: 1_000_000
  lr: [[0%, 1e-3], [100%, 1e-4]]
  mark: 475

impala-atari:
  env: Pong-v5
  total_steps: 10_000_000
  num_actors: 4
  num_envs: 64
  rollout_length: 20
  optimizer: adam
  lr: [[0%, 6e-4], [100%, 1e-5]]
  mark: 18

impala-breakout:
  base: impala-atari
  env: Breakout-v5
  mark: 385
  reference: [385, RLlib]

impala-beamrider:
  base: impala-atari
  env: BeamRider-v5
  mark: 2071
  reference: [2071, RLlib]

impala-qbert:
  base: impala-atari
  env: Qbert-v5
  mark: 4068
  reference: [4068, RLlib]

impala-spaceinvaders:
  base: impala-atari
  env: SpaceInvaders-v5
  mark: 719
  reference: [719, RLlib]
