# Pick one person out of several from a photo, follow them, lose them behind a wall and find them again.
version: 1
name: demo
driver: {type: sim, world: courtyard, story: corner}
targets:
  visitor: {reference: photos/visitor.jpg, kind: person, height: 1.75}
tree:
  sequence:
    - takeoff: {height: 1.6}
    - follow: {target: visitor, distance: 3, duration: 25}
    - land
