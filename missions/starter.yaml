# A mission to start from. Lengths are metres, times seconds and angles degrees.
#
#   oavat check FILE     finds mistakes
#   oavat render FILE    draws the tree
#   oavat run FILE       flies it
#   oavat skills         lists every node and its options
version: 1

# What to fly. To try your own photo on a video instead: {type: replay, source: clip.mp4}
driver: {type: sim, world: park}

# Whom to look for. Paths start at this file's folder.
targets:
  visitor:
    reference: photos/visitor.jpg
    kind: person
    height: 1.75        # their real height, from which the drone judges its distance

# Values that `$name` stands for below. Change one for a flight with: --set seconds=10
params:
  seconds: 20

# Limits that hold for every skill. Whatever you leave out has the driver's safe default.
safety:
  fence: {radius: 20, ceiling: 3}
  min_distance: 1.5     # stand-off from people

tree:
  sequence:             # one thing after another
    - takeoff
    - selector:         # the first thing that works
        - follow: {target: visitor, search: 20, duration: $seconds}
        - notify: I could not find the visitor.
    - return_home
    - land
