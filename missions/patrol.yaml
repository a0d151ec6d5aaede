# Patrol a yard. On seeing the visitor, break off and follow them for a while, then take up the patrol again.
version: 1
name: patrol
driver: {type: sim, world: courtyard, lead_at: [9, 14]}
targets:
  visitor: {reference: photos/visitor.jpg, kind: person, height: 1.75}
safety:
  fence: {radius: 25, ceiling: 4}
tree:
  sequence:
    - takeoff: {height: 1.6}
    - selector:
        resume: true
        children:
          - cooldown:
              duration: 60
              do:
                follow: {target: visitor, distance: 3, duration: 15, search: 0}
          - patrol:
              waypoints: [[10, 0], [10, 10], [0, 0]]
              speed: 1.5
              laps: 2
    - return_home
    - land
