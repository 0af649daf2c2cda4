(define (problem p5)
  (:domain delivery)
  (:objects
    t0 t1 t2 t3 - town
    p0 p1 p2 p3 - parcel)
  (:init
    (van t0) (road t0 t1) (road t1 t0) (at p0 t2) (road t1 t2) (road t2 t1) (at p1 t2)
    (road t2 t3) (road t3 t2) (at p2 t0) (road t3 t0) (road t0 t3) (at p3 t1))
  (:goal (and
    (at p0 t3) (at p1 t3) (at p2 t1) (at p3 t2))))
