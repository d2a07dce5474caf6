ppo-cartpole:
  env: CartPole-v1
  total_steps: 300_000
  lr: [[0%, 1e-3], [100%, 1e-4]]
  mark: 475

ppo-pendulum:
  env: Pendulum-v1
  total_steps: 500_000
  gamma: 0.95
  lr: [[0%, 1e-3], [100%, 1e-4]]
  mark: -200

ppo-halfcheetah:
  env: envpool:HalfCheetah-v4
  total_steps: 1_000_000
  minibatch_size: 128
  lr: [[0%, 3e-4], [100%, 1e-5]]
  mark: 1443
  reference: [1443, CleanRL]

ppo-hopper:
  base: ppo-halfcheetah
  env: envpool:Hopper-v4
  mark: 2383
  reference: [2383, CleanRL]

ppo-minatar-breakout:
  env: Breakout-MinAtar
  total_steps: 10_000_000
  network: [128, 128]
  num_envs: 64
  num_epochs: 2
  minibatch_size: 1024
  lr: [[0%, 3e-3], [100%, 1e-4]]
  entropy_coef: [[0%, 0.2], [100%, 0.01]]  # with less, Breakout settles into a short loop
  mark: 28
  reference: [28, gymnax]

ppo-minatar-asterix:
  base: ppo-minatar-breakout
  env: Asterix-MinAtar
  mark: 15
  reference: [15, gymnax]

ppo-minatar-freeway:
  base: ppo-minatar-breakout
  env: Freeway-MinAtar
  mark: 58
  reference: [58, gymnax]

ppo-minatar-spaceinvaders:
  base: ppo-minatar-breakout
  env: SpaceInvaders-MinAtar
  mark: 131
  reference: [131, gymnax]

ppo-pong:
  env: Pong-v5
  total_steps: 10_000_000
  lr: [[0%, 2.5e-4], [100%, 1e-5]]
  mark: 20.4
  reference: [20.4, CleanRL]

ppo-breakout:
  base: ppo-pong
  env: Breakout-v5
  mark: 430
  reference: [430, CleanRL]

ppo-beamrider:
  base: ppo-pong
  env: BeamRider-v5
  mark: 2478
  reference: [2478, CleanRL]

ppo-qbert:
  base: ppo-pong
  env: Qbert-v5
  mark: 17246
  reference: [17246, CleanRL]

ppo-spaceinvaders:
  base: ppo-pong
  env: SpaceInvaders-v5
  mark: 1189
  reference: [1189, CleanRL]

# One task of each other suite. These need the suite's extra.
ppo-brax-balance:
  env: brax:inverted_double_pendulum
  total_steps: 1_500_000
  num_envs: 128
  rollout_length: 32
  gamma: 0.97
  entropy_coef: 0
  lr: [[0%, 5e-4], [100%, 1e-5]]
  mark: 9100

ppo-craftax-classic:
  env: craftax:Craftax-Classic-Symbolic-v1
  total_steps: 1_000_000
  num_envs: 128
  rollout_length: 16
  network: [128, 128]
  activation: relu
  normalize_obs: false
  gae_lambda: 0.8
  entropy_coef: [[0%, 0.01], [50%, 0.01], [90%, 0]]  # or the best actions walk in circles
  lr: [[0%, 1e-3], [100%, 1e-4]]
  mark: 3.5

ppo-jumanji-snake:
  env: jumanji:Snake-v1
  total_steps: 1_000_000
  num_envs: 64
  rollout_length: 32
  lr: [[0%, 1e-3], [100%, 1e-4]]
  mark: 15

ppo-navix-doorkey:
  env: navix:Navix-DoorKey-5x5-v0
  total_steps: 500_000
  num_envs: 64
  rollout_length: 32
  network: [64, 64]
  lr: [[0%, 1e-3], [100%, 1e-4]]
  mark: 0.95

ppo-playground-swingup:
  env: playground:CartpoleSwingup
  env_kwargs: {action_repeat: 4}
  total_steps: 1_500_000
  num_envs: 16
  rollout_length: 250  # all episodes start together, so a shorter rollout would show only a part
  minibatch_size: 250
  entropy_coef: 0.01
  kl_coef: 1  # once the policy is narrow, clipping alone lets one update ruin it
  lr: [[0%, 1e-3], [100%, 1e-5]]
  mark: 800

ppo-xminigrid-doorkey:
  base: ppo-navix-doorkey
  env: xminigrid:MiniGrid-DoorKey-5x5
  mark: 0.9
