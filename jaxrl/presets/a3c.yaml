a3c-cartpole:
  env: CartPole-v1
  total_steps: 600_000
  lr: [[0%, 7e-4], [100%, 5e-5]]
  mark: 475

a3c-pendulum:
  env: Pendulum-v1
  total_steps: 4_000_000
  num_envs: 64
  rollout_length: 32
  lr: [[0%, 7e-4], [75%, 7e-4], [100%, 1e-4]]
  entropy_coef: [[0%, 0.01], [75%, 0]]
  mark: -300

a3c-minatar:
  base: a2c-minatar
  mark: 15

# The settings of RLlib's tuned example.
a3c-pong:
  env: PongDeterministic-v4
  total_steps: 4_000_000
  image_size: 42
  network: [[32, 3, 2, same], [32, 3, 2, same], [32, 3, 2, same], [32, 3, 2, valid]]
  activation: elu
  recurrent: lstm
  recurrent_size: 256
  num_actors: 16
  num_envs: 16
  rollout_length: 20
  lr: 1e-4
  max_grad_norm: 2  # its 40 is on a sum over the 20 steps
  optimizer_eps: 1e-8
  mark: 19
  reference: [19, RLlib]

# These four have A2C's marks.
a3c-breakout:
  base: a3c-pong
  env: Breakout-v5
  total_steps: 10_000_000
  mark: 374

a3c-beamrider:
  base: a3c-breakout
  env: BeamRider-v5
  mark: 1401

a3c-qbert:
  base: a3c-breakout
  env: Qbert-v5
  mark: 3620

a3c-spaceinvaders:
  base: a3c-breakout
  env: SpaceInvaders-v5
  mark: 692
