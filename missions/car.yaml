# Follow one car through traffic from 15 m up, with the camera pitched down.
version: 1
name: car
driver: {type: sim, world: road}
targets:
  car: {reference: photos/car.jpg, kind: car}
tree:
  sequence:
    - takeoff: {height: 15}
    - follow: {target: car, distance: 15, height: 15, duration: 30}
    - return_home
    - land
