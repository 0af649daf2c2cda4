; A van carries any number of parcels between towns.
(define (domain delivery)
  (:requirements :strips :typing)
  (:types town parcel)
  (:predicates (road ?a ?b - town) (van ?t - town) (at ?p - parcel ?t - town) (loaded ?p - parcel))
  (:action drive
    :parameters (?a ?b - town)
    :precondition (and (van ?a) (road ?a ?b))
    :effect (and (van ?b) (not (van ?a))))
  (:action load
    :parameters (?p - parcel ?t - town)
    :precondition (and (van ?t) (at ?p ?t))
    :effect (and (loaded ?p) (not (at ?p ?t))))
  (:action unload
    :parameters (?p - parcel ?t - town)
    :precondition (and (van ?t) (loaded ?p))
    :effect (and (at ?p ?t) (not (loaded ?p)))))
