# Follow the courier if they are here, and otherwise the visitor. Change over as soon as the courier appears.
version: 1
name: two-targets
driver: {type: sim, world: courtyard, others: [2], bystanders: 3}
targets:
  courier: {reference: photos/courier.jpg, kind: person, height: 1.75}
  visitor: {reference: photos/visitor.jpg, kind: person, height: 1.75}
tree:
  sequence:
    - takeoff
    - follow: {target: [courier, visitor], duration: 20}
    - return_home
    - land
