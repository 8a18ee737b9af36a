image:
  repository: ""
  tag: 1.0.0
