# Photograph two places and circle a third, for as long as the battery allows. It needs no target.
version: 1
name: inspection
driver: {type: sim, world: car_park, lead: null, bystanders: 0}
safety:
  fence:
    area: [[-3, -5], [21, -5], [21, 5], [-3, 5]]
params:
  height: 2.5
subtrees:
  photograph:
    params: {at: null, face: 0, label: null}
    tree:
      - goto: {to: $at, face: $face, height: $height}
      - hover: 1
      - snapshot: $label
tree:
  sequence:
    - takeoff: $height
    - selector:
        - guard:
            while: {battery: {above: 0.4}}
            do:
              - photograph: {at: [6, 1], face: 90, label: left bays}
              - photograph: {at: [10, -1], face: -90, label: right bays}
              - orbit: {centre: [15, 0], radius: 2.5}
        - notify: The battery is low, so the inspection is cut short.
    - return_home
    - land
