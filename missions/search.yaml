# Search a lawn in lanes for one person, and report back with a picture.
version: 1
name: search
driver: {type: sim, world: park, lead_at: [3, 12]}
targets:
  visitor: {reference: photos/visitor.jpg, kind: person, height: 1.75}
tree:
  sequence:
    - takeoff: {height: 2}
    - selector:
        - sequence:
            - search:
                target: visitor
                area: [[2, -6], [15, -6], [15, 6], [2, 6]]
                spacing: 4
                speed: 1.5
            - snapshot: visitor
            - notify: Found the visitor.
        - notify: The visitor is not on the lawn.
    - return_home
    - land
