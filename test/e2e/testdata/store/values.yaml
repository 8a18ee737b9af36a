image:
  repository: ""
  tag: ""
password: ""
seats: 1
# The chart has a database, with volumes and a backup job.
data: true
# The chart has hooks. They fail on the tag "broken".
hooks: true
