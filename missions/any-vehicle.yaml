# Heights and distances are left out, so each driver gives its own. Try: --driver mavlink, unrealcv or tello.
version: 1
name: any-vehicle
driver: {type: sim, world: courtyard, story: double_side}
targets:
  visitor: {reference: photos/visitor.jpg, kind: person, height: 1.75}
tree:
  sequence:
    - takeoff
    - follow:
        target: visitor
        duration: 20
        recover_time: 60   # a Tello is slow, and waits for passers-by
        explore: true      # for rehearsals and open ground only
    - return_home          # from 4 m, it may by now be over a roof
    - land
